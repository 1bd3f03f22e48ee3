"""What reviewers say about runs."""

from spangauge.store.review.agreement import Agreement
from spangauge.store.review.entries import (
    MAX_EXPECTATION,
    MAX_NAME,
    MAX_NOTE,
    dataset_name,
    text_of,
    trace_id_of,
)
from spangauge.store.review.queues import LONGEST_QUEUE, SAMPLED_FROM, Disagreement, QueuedRun, Queues
from spangauge.store.review.reviewed_copies import corrected_runs
from spangauge.store.review.reviewers import Reviewer, browser_user, checked_name, proxy_user
from spangauge.store.review.reviews import (
    Correction,
    Dataset,
    ReplacedRunError,
    Reviews,
    RunReview,
    ScoreReview,
    StaleCorrectionError,
    UnknownRunError,
)
