# promtool test rules deploy/prometheus/*.test.yml
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: a judge that is down is reported though it is seldom tried, and one with some retries is not
    interval: 1m
    input_series:
      - {series: 'spangauge_judge_calls_total{instance="a", scorer="safety"}', values: 0+0.5x40}
      - {series: 'spangauge_judge_errors_total{instance="a", scorer="safety", cause="timeout"}', values: 0+0.5x40}
      - {series: 'spangauge_judge_calls_total{instance="a", scorer="groundedness"}', values: 0+50x40}
      - {series: 'spangauge_judge_errors_total{instance="a", scorer="groundedness", cause="timeout"}', values: 0+5x40}
    alert_rule_test:
      - {eval_time: 10m, alertname: SpangaugeJudgeFailing, exp_alerts: []}
      - eval_time: 30m
        alertname: SpangaugeJudgeFailing
        exp_alerts:
          - exp_labels: {severity: warning, scorer: safety}
            exp_annotations:
              summary: 100% of the requests to the judge of safety fail
              runbook: docs/reference/alerts.md#spangaugejudgefailing

  - name: a budget spent early is reported once for all workers, until the next period
    interval: 1m
    input_series:
      - {series: 'spangauge_judge_budget_limit{instance="a", unit="calls", period="hour"}', values: 600x70}
      - {series: 'spangauge_judge_budget_remaining{instance="a", unit="calls", period="hour"}', values: 600-60x10 0x48 600x10}
      - {series: 'spangauge_judge_budget_limit{instance="b", unit="calls", period="hour"}', values: 600x70}
      - {series: 'spangauge_judge_budget_remaining{instance="b", unit="calls", period="hour"}', values: 600-60x10 0x48 600x10}
    alert_rule_test:
      - eval_time: 59m
        alertname: SpangaugeJudgeBudgetSpent
        exp_alerts:
          - exp_labels: {severity: warning, unit: calls, period: hour}
            exp_annotations:
              summary: The judges have 0% of budget.calls_per_hour left
              runbook: docs/reference/alerts.md#spangaugejudgebudgetspent
      - {eval_time: 66m, alertname: SpangaugeJudgeBudgetSpent, exp_alerts: []}

  - name: a paced budget that ends with its day stays quiet
    interval: 1m
    input_series:
      - {series: 'spangauge_judge_budget_limit{unit="tokens", period="day"}', values: 1440x1439}
      - {series: 'spangauge_judge_budget_remaining{unit="tokens", period="day"}', values: 1440-1x1439}
    alert_rule_test:
      - {eval_time: 23h59m, alertname: SpangaugeJudgeBudgetSpent, exp_alerts: []}

  - name: spans past a limit are reported, and duplicates are not
    interval: 1m
    input_series:
      - {series: 'spangauge_spans_ignored_total{reason="over_limit"}', values: 0x10 7x40}
      - {series: 'spangauge_spans_ignored_total{reason="duplicate"}', values: 0+5x50}
    alert_rule_test:
      - {eval_time: 9m, alertname: SpangaugeRunLimitReached, exp_alerts: []}
      - eval_time: 15m
        alertname: SpangaugeRunLimitReached
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A run met a limit or an outage of spangauge's own, so part of it was dropped or not scored
              runbook: docs/reference/alerts.md#spangaugerunlimitreached
      - {eval_time: 40m, alertname: SpangaugeRunLimitReached, exp_alerts: []}

  - name: the very first run that is skipped for a limit is reported
    interval: 1m
    input_series:
      - {series: 'spangauge_last_limit_timestamp_seconds{instance="a"}', values: _x10 600x40}
      - {series: 'spangauge_last_limit_timestamp_seconds{instance="b"}', values: 0x50}
    alert_rule_test:
      - {eval_time: 9m, alertname: SpangaugeRunLimitReached, exp_alerts: []}
      - eval_time: 15m
        alertname: SpangaugeRunLimitReached
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A run met a limit or an outage of spangauge's own, so part of it was dropped or not scored
              runbook: docs/reference/alerts.md#spangaugerunlimitreached
      - {eval_time: 40m, alertname: SpangaugeRunLimitReached, exp_alerts: []}

  - name: a cap is reported by its label
    interval: 1m
    input_series:
      - {series: 'spangauge_label_overflows_total{label="tool"}', values: 0x10 3x40}
      - {series: 'spangauge_label_overflows_total{label="version"}', values: 0x50}
    alert_rule_test:
      - {eval_time: 9m, alertname: SpangaugeLabelCapReached, exp_alerts: []}
      - eval_time: 15m
        alertname: SpangaugeLabelCapReached
        exp_alerts:
          - exp_labels: {severity: warning, label: tool}
            exp_annotations:
              summary: There are too many tool names, so the quietest are counted as __other__
              runbook: docs/reference/alerts.md#spangaugelabelcapreached
      - {eval_time: 40m, alertname: SpangaugeLabelCapReached, exp_alerts: []}

  - name: the monitor's cap and a worker's give one alert
    interval: 1m
    input_series:
      - {series: 'spangauge_label_overflows_total{label="agent"}', values: 0x16 3x34}
      - {series: 'spangauge_runs_unwatched_total', values: 0x10 3x40}
    alert_rule_test:
      - {eval_time: 9m, alertname: SpangaugeLabelCapReached, exp_alerts: []}
      - eval_time: 15m
        alertname: SpangaugeLabelCapReached
        exp_alerts:
          - exp_labels: {severity: warning, label: agent}
            exp_annotations:
              summary: There are too many agent names, so the quietest are counted as __other__
              runbook: docs/reference/alerts.md#spangaugelabelcapreached
      - {eval_time: 40m, alertname: SpangaugeLabelCapReached, exp_alerts: []}

  - name: lasting refusals are reported, but not one bad request or a stray metrics exporter
    interval: 1m
    input_series:
      - {series: 'spangauge_requests_refused_total{instance="a", transport="grpc", reason="inbox_full"}', values: 0+9x15}
      - {series: 'spangauge_requests_refused_total{instance="b", transport="http", reason="inbox_full"}', values: 0+9x15}
      - {series: 'spangauge_requests_refused_total{instance="a", transport="http", reason="undecodable"}', values: 0 0 1x13}
      - {series: 'spangauge_requests_refused_total{instance="a", transport="http", reason="wrong_path"}', values: 0+1x15}
    alert_rule_test:
      - {eval_time: 5m, alertname: SpangaugeIngestRefused, exp_alerts: []}
      - eval_time: 12m
        alertname: SpangaugeIngestRefused
        exp_alerts:
          - exp_labels: {severity: warning, reason: inbox_full}
            exp_annotations:
              summary: "spangauge keeps refusing requests: inbox_full"
              runbook: docs/reference/alerts.md#spangaugeingestrefused

  - name: queues that fall behind are reported, but not one that is catching up
    interval: 1m
    input_series:
      - {series: 'spangauge_inbox_age_seconds{instance="a"}', values: 0+30x40}
      - {series: 'spangauge_job_queue_age_seconds{instance="a", scorer="safety"}', values: 0+60x40}
      - {series: 'spangauge_job_queue_age_seconds{instance="b", scorer="safety"}', values: 0+60x40}
      - {series: 'spangauge_job_queue_age_seconds{instance="a", scorer="groundedness"}', values: 9000-60x40}
    alert_rule_test:
      - {eval_time: 8m, alertname: SpangaugeBacklogGrowing, exp_alerts: []}
      - eval_time: 40m
        alertname: SpangaugeBacklogGrowing
        exp_alerts:
          - exp_labels: {severity: warning, queue: inbox}
            exp_annotations:
              summary: The inbox is 20m 0s behind and not catching up
              runbook: docs/reference/alerts.md#spangaugebackloggrowing
          - exp_labels: {severity: warning, queue: jobs, scorer: safety}
            exp_annotations:
              summary: The scorer safety is 40m 0s behind and not catching up
              runbook: docs/reference/alerts.md#spangaugebackloggrowing

  - name: a configuration that one process keeps refusing is reported
    interval: 1m
    input_series:
      - {series: 'spangauge_config_last_reload_successful{instance="a"}', values: 1 0x10}
      - {series: 'spangauge_config_last_reload_successful{instance="b"}', values: 1x11}
    alert_rule_test:
      - eval_time: 7m
        alertname: SpangaugeConfigReloadFailed
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: spangauge refused its changed configuration, and scores by the old one
              runbook: docs/reference/alerts.md#spangaugeconfigreloadfailed

  - name: a configuration that is corrected within minutes is not reported
    interval: 1m
    input_series:
      - {series: 'spangauge_config_last_reload_successful{instance="a"}', values: 1 0 0 0 0 1x6}
    alert_rule_test:
      - {eval_time: 4m, alertname: SpangaugeConfigReloadFailed, exp_alerts: []}
      - {eval_time: 7m, alertname: SpangaugeConfigReloadFailed, exp_alerts: []}

  - name: the service is down when no process answers or none is left, and not during a restart
    interval: 1m
    input_series:
      - {series: 'up{job="spangauge", instance="a"}', values: 1 0 0 1 1 0 0 0 stale}
      - {series: 'up{job="spangauge", instance="b"}', values: 0x7 stale}
      - {series: 'up{job="other", instance="c"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 2m, alertname: SpangaugeDown, exp_alerts: []}
      - {eval_time: 4m, alertname: SpangaugeDown, exp_alerts: []}
      - eval_time: 7m
        alertname: SpangaugeDown
        exp_alerts: &down
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: spangauge does not answer, so quality is not being watched
              runbook: docs/reference/alerts.md#spangaugedown
      - {eval_time: 20m, alertname: SpangaugeDown, exp_alerts: *down}

  - name: standbys that never take over are reported once, but a handover is not
    interval: 1m
    input_series:
      - {series: 'up{job="spangauge", instance="a"}', values: 1 1 0x13}
      - {series: 'up{job="spangauge", instance="b"}', values: 1x15}
      - {series: 'up{job="spangauge", instance="c"}', values: 1x15}
      - {series: 'spangauge_monitor_active{instance="a"}', values: 1 1 stale}
      - {series: 'spangauge_monitor_active{instance="b"}', values: 0 0 0 1 1 0x6 1x3}
      - {series: 'spangauge_monitor_active{instance="c"}', values: 0x15}
    alert_rule_test:
      - {eval_time: 2m, alertname: SpangaugeNoActiveMonitor, exp_alerts: []}
      - {eval_time: 4m, alertname: SpangaugeNoActiveMonitor, exp_alerts: []}
      - eval_time: 8m
        alertname: SpangaugeNoActiveMonitor
        exp_alerts: &unwatched
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No spangauge monitor is active, so quality is not being watched
              runbook: docs/reference/alerts.md#spangaugenoactivemonitor
      - {eval_time: 13m, alertname: SpangaugeNoActiveMonitor, exp_alerts: []}

  - name: workers without any monitor are reported, and a service that is wholly down pages only as that
    interval: 1m
    input_series:
      - {series: 'up{job="spangauge", instance="worker"}', values: 1x4 0x10}
    alert_rule_test:
      - {eval_time: 3m, alertname: SpangaugeNoActiveMonitor, exp_alerts: *unwatched}
      - {eval_time: 10m, alertname: SpangaugeNoActiveMonitor, exp_alerts: []}

  - name: a cluster is reported once its workers have gone or cannot read Kafka
    interval: 1m
    input_series:
      - {series: 'spangauge_info{instance="a", role="monitor"}', values: 1x10}
      - {series: 'spangauge_info{instance="b", role="monitor"}', values: 1x10}
      - {series: 'spangauge_info{instance="c", role="worker"}', values: 1 stale}
      - {series: 'spangauge_info{instance="d", role="worker"}', values: 1x10}
      - {series: 'spangauge_inbox_depth{instance="c"}', values: 0 stale}
      - {series: 'spangauge_inbox_depth{instance="d"}', values: 0x4 stale}
    alert_rule_test:
      - {eval_time: 4m, alertname: SpangaugeNoWorker, exp_alerts: []}
      - eval_time: 8m
        alertname: SpangaugeNoWorker
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No spangauge worker is reading spans, so no run is being scored
              runbook: docs/reference/alerts.md#spangaugenoworker

  - name: a cluster is reported once its last receiver has gone
    interval: 1m
    input_series:
      - {series: 'spangauge_info{instance="a", role="worker"}', values: 1x10}
      - {series: 'spangauge_info{instance="b", role="receiver"}', values: 1 stale}
      - {series: 'spangauge_info{instance="c", role="receiver"}', values: 1x4 stale}
    alert_rule_test:
      - {eval_time: 4m, alertname: SpangaugeNoReceiver, exp_alerts: []}
      - eval_time: 8m
        alertname: SpangaugeNoReceiver
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No spangauge receiver answers, so exporters are dropping spans
              runbook: docs/reference/alerts.md#spangaugenoreceiver

  - name: workers on a Collector's topic need no receiver
    interval: 1m
    input_series:
      - {series: 'spangauge_info{instance="a", role="worker"}', values: 1x10}
      - {series: 'spangauge_spans_received_total{instance="a", transport="kafka"}', values: 0x10}
    alert_rule_test:
      - {eval_time: 8m, alertname: SpangaugeNoReceiver, exp_alerts: []}

  - name: a damaged file warns at once, and a jump of the clock if it is large and lasts
    interval: 1m
    input_series:
      - {series: 'spangauge_damaged_files{instance="a"}', values: 0 1x4}
      - {series: 'spangauge_clock_jump_seconds{instance="a"}', values: 6 6 6 -3600x2}
    alert_rule_test:
      - {eval_time: 0m, alertname: SpangaugeFileDamaged, exp_alerts: []}
      - eval_time: 1m
        alertname: SpangaugeFileDamaged
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: spangauge found a damaged file in its data directory, so spans or runs may be lost
              runbook: docs/reference/alerts.md#spangaugefiledamaged
      - {eval_time: 4m, alertname: SpangaugeClockJumped, exp_alerts: []}
      - eval_time: 5m
        alertname: SpangaugeClockJumped
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The clock of spangauge's machine has jumped by 1h 0m 0s
              runbook: docs/reference/alerts.md#spangaugeclockjumped

  - name: the watchdog fires from the first evaluation, whether spangauge is up, down or gone
    interval: 1m
    input_series:
      - {series: 'up{job="spangauge", instance="a"}', values: 1 1 1 0 0 0 stale}
    alert_rule_test:
      - eval_time: 0m
        alertname: SpangaugeWatchdog
        exp_alerts: &watchdog
          - exp_labels: {severity: none}
            exp_annotations:
              summary: This alert always fires, to prove that spangauge's alerts are delivered
              runbook: docs/reference/alerts.md#spangaugewatchdog
      - {eval_time: 5m, alertname: SpangaugeWatchdog, exp_alerts: *watchdog}
      - {eval_time: 30m, alertname: SpangaugeWatchdog, exp_alerts: *watchdog}

  - name: model spans that yield no run name their service, until a run comes
    interval: 1m
    input_series:
      - {series: 'spangauge_runless_traces{service_name="bot", reason="missing_parent"}', values: 1+1x15 stale}
      - {series: 'spangauge_runless_traces{service_name="web", reason="not_ai"}', values: 9+9x15 stale}
    alert_rule_test:
      - {eval_time: 9m, alertname: AgentSpansYieldNoRuns, exp_alerts: []}
      - eval_time: 11m
        alertname: AgentSpansYieldNoRuns
        exp_alerts:
          - exp_labels: {severity: warning, service_name: bot, reason: missing_parent}
            exp_annotations:
              summary: "bot sends model spans that yield no run: missing_parent"
              runbook: docs/reference/alerts.md#agentspansyieldnoruns
      - {eval_time: 11m, alertname: SpangaugeNoRuns, exp_alerts: []}
      - {eval_time: 23m, alertname: AgentSpansYieldNoRuns, exp_alerts: []}

  - name: an installation with no run raises one alert for all its services
    interval: 1m
    input_series:
      - {series: 'spangauge_runless_traces{service_name="web", reason="not_ai"}', values: 9+9x15}
      - {series: 'spangauge_runless_traces{service_name="indexer", reason="no_conversation"}', values: 1x15}
    alert_rule_test:
      - {eval_time: 11m, alertname: AgentSpansYieldNoRuns, exp_alerts: []}
      - eval_time: 11m
        alertname: SpangaugeNoRuns
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Spans arrive, most from web, but none is an agent's: instrument its model calls"
              runbook: docs/reference/alerts.md#spangaugenoruns
