"""Groups spans into runs and decides when each run is over.

`assembler` folds spans into open traces and runs their timers, and `holding` keeps those traces in memory.
Most traces need no opening: `bystanders` show no agent so far, and `whole_runs` came in one request.

`reviewing` looks at a trace that is due: `closer` decides when a run is over, `crashes` makes runs of spans
without a root, and `recorder` notes the outcome. `saving` moves open traces to the store and back, and
`recalling` bounds what a trace remembers of its closed runs. `early_logs` wait in the store for their spans.
What may not be stored of provisional runs is `withheld` in memory.

In an app with no agent span, `plain_turns` makes the runs, and `early_turns` closes those under a long span.

`silences` learns how long to wait for a root. `outages` and `hushes` tell when one may have been lost.

`lineage` learns from the `make_up` and `marks` of whole runs whose crash some spans are, and which
sub-agents are `stranded`, unless their `loose_runs` show that they run alone.
"""

from spangauge.traces.assemble.arrival import Arrival
from spangauge.traces.assemble.assembler import Assembler
from spangauge.traces.assemble.closing import Closing, decode_closing
from spangauge.traces.assemble.packing import Packer
from spangauge.traces.assemble.result import Assembled, ClosedRun
from spangauge.traces.assemble.saving import Saver
from spangauge.traces.assemble.waits import Waits
from spangauge.traces.assemble.whole import assemble_all, runs_in
