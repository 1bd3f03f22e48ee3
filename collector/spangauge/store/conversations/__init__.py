"""Groups runs into conversations (`Grouping`), ends them when they fall silent, and finds them.

A conversation's scores and jobs hang on its last run, so totals, reviews and retention treat them as a run's.
"""

from spangauge.store.conversations.closing import Closed, closing_silent
from spangauge.store.conversations.grouping import Grouping, turns_so_far
from spangauge.store.conversations.keys import id_of_session
from spangauge.store.conversations.reader import ConversationReader, StoredConversation
from spangauge.store.conversations.whole import (
    MOST_TURNS,
    UnscoredConversations,
    ends_closed,
    whole_conversations,
)
