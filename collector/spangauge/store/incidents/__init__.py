"""The monitor's input and saved state (`Feed`), and the incidents that it opens (`IncidentStore`)."""

from spangauge.store.incidents.feed import Feed, FeedRun, FeedScore
from spangauge.store.incidents.incidents import IncidentStore, StoredIncident, earlier_incidents
from spangauge.store.incidents.notices import Notice, Notices
