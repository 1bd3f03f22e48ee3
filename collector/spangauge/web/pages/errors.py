"""A fault as a page for people, and as JSON under /api."""

import logging
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exception_handlers import request_validation_exception_handler
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from spangauge.base.errors import UserError
from spangauge.store import StoreUnavailable
from spangauge.store.review import ReplacedRunError, StaleCorrectionError, UnknownRunError
from spangauge.web.pages.rendering import render
from spangauge.web.security import HEADERS

log = logging.getLogger(__name__)

_API_STATUSES: dict[type, int] = {UnknownRunError: 404, StaleCorrectionError: 409, ReplacedRunError: 409}


def wants_json(request: Request) -> bool:
    """The pages' Export buttons link into the API, and whoever presses one needs a page to read."""
    path: str = request.scope["path"]
    is_browsing = "application/xhtml+xml" in request.headers.get("accept", "")
    return path.startswith("/api/") and not (is_browsing and path == "/api/v1/export")


def fault(request: Request, status: int, detail: object) -> Response:
    if wants_json(request):
        return JSONResponse({"detail": detail}, status)
    title = "That did not work" if status == 422 else HTTPStatus(status).phrase.capitalize()
    message = "There is nothing at this address." if detail == "Not Found" else detail
    return render(request, "error.html", status, title=title, message=message)


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> Response:
        response = fault(request, error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(UserError)
    async def bad_input(request: Request, error: UserError) -> Response:
        status = _API_STATUSES.get(type(error), 422) if wants_json(request) else 422
        return fault(request, status, str(error))

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        if wants_json(request):
            return await request_validation_exception_handler(request, error)
        return fault(request, 422, " ".join(f"{each['loc'][-1]}: {each['msg']}." for each in error.errors()))

    @app.exception_handler(StoreUnavailable)
    async def store_is_away(request: Request, error: StoreUnavailable) -> Response:
        log.warning("The store failed a request: %s", error)
        response = fault(request, 503, "The store is not available. Try again; the log has the cause.")
        response.headers["Retry-After"] = "5"
        return response

    @app.exception_handler(Exception)
    async def broke(request: Request, _: Exception) -> Response:
        response = fault(request, 500, "spangauge could not answer. Its log has the cause.")
        response.headers.update(HEADERS)  # this handler runs outside every middleware
        return response
