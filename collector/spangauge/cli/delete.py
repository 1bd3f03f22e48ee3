"""`spangauge delete`."""

import sys
from typing import Annotated

import typer

from spangauge.base.errors import UserError
from spangauge.base.text import counted
from spangauge.base.variables import ADMIN_VARIABLE, READ_VARIABLE
from spangauge.cli.options import DEFAULT_WEB_URL, AdminTokenFile, CaFile, CertFile, KeyFile, WebUrl

TIMEOUT_S = 600
"""Long, since a run with no conversation id needs a scan of later runs to find its later turns."""


def delete(
    trace_id: Annotated[list[str] | None, typer.Option(help="A trace's id. Repeatable.")] = None,
    session_id: Annotated[
        list[str] | None,
        typer.Option("--session-id", "--conversation-id", help="A conversation's id. Repeatable."),
    ] = None,
    service: Annotated[
        str | None, typer.Option(help="Whose conversation it is, if several services use that id.")
    ] = None,
    environment: Annotated[
        str | None, typer.Option(help="Which environment's conversation it is, if several use that id.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would go.")] = False,
    url: WebUrl = DEFAULT_WEB_URL,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    token_file: AdminTokenFile = None,
    ca_file: CaFile = None,
    cert_file: CertFile = None,
    key_file: KeyFile = None,
) -> None:
    """Delete the runs of traces or conversations for good, with their scores and reviews."""
    import msgspec

    from spangauge.access.client import Credentials
    from spangauge.cli.api import request
    from spangauge.store.cleanup import Deleted

    if not (trace_id or session_id):
        raise UserError("Name what to delete with --trace-id or --session-id.")
    query = {
        "trace_id": trace_id,
        "session_id": session_id,
        "service_name": service,
        "environment": environment,
    }
    credentials = Credentials(token_file, ca_file, cert_file, key_file)
    variable = ADMIN_VARIABLE if not token_file and credentials.has_token(ADMIN_VARIABLE) else READ_VARIABLE

    def ask(**more: str) -> Deleted:
        answer = request(url, "/api/v1/runs", query | more, credentials, "DELETE", TIMEOUT_S, variable)
        try:
            return msgspec.json.decode(answer.content, type=Deleted)
        except msgspec.DecodeError:
            raise UserError("The answer is not a deletion. --url must be spangauge's web port.") from None

    def runs_of(deleted: Deleted) -> str:
        stored, still_open = counted(deleted.runs, "run"), counted(deleted.open_runs, "open run")
        if not deleted.open_runs:
            return stored
        return f"{stored} and {still_open}" if deleted.runs else still_open

    if dry_run or not yes:
        going = ask(dry_run="true")
        typer.echo(f"This would delete {runs_of(going)}{':' if going.runs else '.'}")
        for share in going.conversations:
            typer.echo(f"  {share}")
        if dry_run:
            return
        if not sys.stdin.isatty():
            raise UserError("This cannot be undone. Add --yes to go ahead.")
        typer.confirm("This cannot be undone. Go ahead?", abort=True)
    deleted = ask()
    typer.echo(f"Deleted {runs_of(deleted)}.")
    if not (deleted.runs or deleted.open_runs):
        typer.echo("No stored run has such an id; any still on its way will be dropped.")
    if deleted.later_turns:
        typer.echo(f"Cut the deleted words out of {counted(deleted.later_turns, 'later turn')}.")
    if deleted.overwritten is None:
        typer.echo(
            "No query can reach the words, but copies may remain on disk. PostgreSQL keeps them until it "
            "reuses their space, and in its log and backups. A SQLite store over 64 MiB may keep a fragment "
            "until you stop the service and run `sqlite3 store.db VACUUM`."
        )
    elif not deleted.overwritten:
        typer.echo(
            "The words are still on disk: in the inbox, behind a trace that is still open, or in the store's "
            "write-ahead log, which a long read holds. Run this again in a few minutes. If the disk is "
            "nearly full, free some space first."
        )
        raise typer.Exit(1)
