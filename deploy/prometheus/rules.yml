# Needs Prometheus 2.42 or later. docs/reference/alerts.md has a runbook for each alert.
# Every rule aggregates the instance away, so that a restart elsewhere is not a new alert.
groups:
  - name: spangauge-incidents
    rules:
      # A scrape that fails says nothing about recovery. While no monitor reports on the agent, these four
      # repeat their own last values, for up to six hours.
      - record: spangauge:incident_info
        expr: |
          max by (service_name, environment, agent, incident, kind, scorer, cause, slice, url) (
            spangauge_incident_info * on (job, instance) group_left (url) topk by (job, instance) (1, spangauge_info)
            or on (incident) spangauge_incident_info
          )
          or on (incident) (
            spangauge:incident_info
            and on (incident) last_over_time(spangauge_incident_info[6h])
            unless on (service_name, environment, agent) spangauge_last_run_timestamp_seconds
          )
      - record: spangauge:incident_baseline
        expr: |
          max by (service_name, environment, agent, incident, kind, scorer) (spangauge_incident_baseline)
          or on (incident) (spangauge:incident_baseline and on (incident) spangauge:incident_info)
      - record: spangauge:incident_current
        expr: |
          max by (service_name, environment, agent, incident, kind, scorer) (spangauge_incident_current)
          or on (incident) (spangauge:incident_current and on (incident) spangauge:incident_info)
      - record: spangauge:incident_worst
        expr: |
          max by (service_name, environment, agent, incident, kind, scorer) (spangauge_incident_worst)
          or on (incident) (spangauge:incident_worst and on (incident) spangauge:incident_info)
          or on (incident) spangauge:incident_current

      # These two have no `for`: the detector has already weighed the evidence.
      # Their annotations query by the incident's id alone, since other labels hold text from traces.
      - alert: AgentQualityDegraded
        expr: max without (kind) (spangauge:incident_worst{kind="degradation"})
        labels:
          severity: critical
          # %q quotes the names, which are text from traces. An agent with no team gets no label.
          team: &team >-
            {{ $info := printf "spangauge_agent_info{service_name=%q, environment=%q, agent=%q}"
            $labels.service_name $labels.environment $labels.agent -}}
            {{ with printf "%s or on () last_over_time(%s[6h])" $info $info | query -}}
            {{ sortByLabel "team" . | first | label "team" }}{{ end }}
        annotations:
          summary: >-
            {{ $labels.agent }}: {{ $labels.scorer }} fell
            {{- range printf "spangauge:incident_baseline{incident=%q}" $labels.incident | query }}
            from {{ printf "%.2f" .Value }}{{ end }} to {{ printf "%.2f" $value }}
            {{- with printf "spangauge:incident_info{incident=%q, slice!=''}" $labels.incident | query }}
            in {{ first . | label "slice" }}, against the traffic beside it{{ end }}
          cause: >-
            {{ with printf "spangauge:incident_info{incident=%q, cause!=''}" $labels.incident | query -}}
            {{ first . | label "cause" }}{{ else }}nothing stands out{{ end }}
          incident_url: >-
            {{ with printf "spangauge:incident_info{incident=%q}" $labels.incident | query -}}
            {{ first . | label "url" }}{{ end }}/incidents/{{ $labels.incident }}
          runbook: docs/reference/alerts.md#agentqualitydegraded

      - alert: AgentBehaviourDrifting
        expr: |
          max without (kind, scorer) (
            label_replace(spangauge:incident_worst{kind="drift"}, "signal", "$1", "scorer", "(?s)(.*)")
          )
        labels:
          severity: info
          team: *team
        annotations:
          summary: >-
            {{ $format := "%.2f" }}{{ if eq $labels.signal "cost" }}{{ $format = "$%.5f" }}{{ end -}}
            {{ $labels.agent }}: {{ $labels.signal }} moved
            {{- range printf "spangauge:incident_baseline{incident=%q}" $labels.incident | query }}
            from {{ printf $format .Value }}{{ end }} to {{ printf $format $value }}
          cause: >-
            {{ with printf "spangauge:incident_info{incident=%q, cause!=''}" $labels.incident | query -}}
            {{ first . | label "cause" }}{{ else }}nothing stands out{{ end }}
          incident_url: >-
            {{ with printf "spangauge:incident_info{incident=%q}" $labels.incident | query -}}
            {{ first . | label "url" }}{{ end }}/incidents/{{ $labels.incident }}
          runbook: docs/reference/alerts.md#agentbehaviourdrifting

  # Below, `keep_firing_for` carries an alert over a restart, and over a level that hovers at its threshold.
  - name: spangauge-agents
    rules:
      # `increase` alone misses a new version's first runs: see docs/reference/metrics.md#counting-new-series.
      - record: spangauge:runs_15m
        expr: |
          sum by (service_name, environment, agent, status) (
            max_over_time(spangauge_runs_total[15m])
            unless spangauge_runs_total offset 15m
            unless resets(spangauge_runs_total[15m]) > 0
            and on (job, instance) (
              spangauge_info offset 15m
              unless on (job, instance) (last_over_time(spangauge_info[15m]) unless spangauge_info offset 15m)
              or min_over_time(process_start_time_seconds[15m]) > time() - 900
            )
            or increase(spangauge_runs_total[15m])
          )
      - record: spangauge:runs_30m
        expr: |
          sum by (service_name, environment, agent) (
            max_over_time(spangauge_runs_total[30m])
            unless spangauge_runs_total offset 30m
            unless resets(spangauge_runs_total[30m]) > 0
            and on (job, instance) (
              spangauge_info offset 30m
              unless on (job, instance) (last_over_time(spangauge_info[30m]) unless spangauge_info offset 30m)
              or min_over_time(process_start_time_seconds[30m]) > time() - 1800
            )
            or increase(spangauge_runs_total[30m])
          )
      - record: spangauge:runs_1h
        expr: |
          sum by (service_name, environment, agent) (
            max_over_time(spangauge_runs_total[1h])
            unless spangauge_runs_total offset 1h
            unless resets(spangauge_runs_total[1h]) > 0
            and on (job, instance) (
              spangauge_info offset 1h
              unless on (job, instance) (last_over_time(spangauge_info[1h]) unless spangauge_info offset 1h)
              or min_over_time(process_start_time_seconds[1h]) > time() - 3600
            )
            or increase(spangauge_runs_total[1h])
          )
      - record: spangauge:scores_30m
        expr: |
          sum by (service_name, environment, agent) (
            max_over_time(spangauge_scores_total{outcome=~"pass|fail"}[30m])
            unless spangauge_scores_total{outcome=~"pass|fail"} offset 30m
            unless resets(spangauge_scores_total{outcome=~"pass|fail"}[30m]) > 0
            and on (job, instance) (
              spangauge_info offset 30m
              unless on (job, instance) (last_over_time(spangauge_info[30m]) unless spangauge_info offset 30m)
              or min_over_time(process_start_time_seconds[30m]) > time() - 1800
            )
            or increase(spangauge_scores_total{outcome=~"pass|fail"}[30m])
          )

      - alert: AgentQualityLow
        # The second condition keeps a few unlucky runs at night from raising it.
        expr: |
          max by (service_name, environment, agent, scorer) (spangauge_quality_pass_ratio) < 0.8
          and
          max by (service_name, environment, agent, scorer) (spangauge_quality_samples) >= 30
        for: 2m
        keep_firing_for: 5m
        labels:
          severity: warning
          team: *team
        annotations:
          summary: "{{ $labels.agent }} passes {{ $labels.scorer }} in only {{ $value | humanizePercentage }} of recent runs"
          runbook: docs/reference/alerts.md#agentqualitylow

      - alert: AgentRunsIncomplete
        expr: |
          (sum by (service_name, environment, agent) (spangauge:runs_15m{status="incomplete"}) >= 10)
          / sum by (service_name, environment, agent) (spangauge:runs_15m)
          > 0.1
        for: 15m
        keep_firing_for: 5m
        labels:
          severity: warning
          team: *team
        annotations:
          summary: "{{ $value | humanizePercentage }} of the runs of {{ $labels.agent }} arrive incomplete"
          runbook: docs/reference/alerts.md#agentrunsincomplete

      - alert: AgentNoTraffic
        # Only for an agent that was busy before the silence. ALERTS remembers that, once the hour has slid past.
        expr: |
          time() - max by (service_name, environment, agent) (spangauge_last_run_timestamp_seconds) > 30 * 60
          and on (service_name, environment, agent) (
            spangauge:runs_1h offset 30m >= 30 or ALERTS{alertname="AgentNoTraffic"}
          )
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: warning
          team: *team
        annotations:
          summary: "{{ $labels.agent }} has sent no run for {{ $value | humanizeDuration }}"
          runbook: docs/reference/alerts.md#agentnotraffic

      - alert: AgentNotScored
        expr: spangauge:runs_30m >= 30 unless spangauge:scores_30m > 0
        for: 10m
        keep_firing_for: 5m
        labels:
          severity: warning
          team: *team
        annotations:
          summary: "{{ $labels.agent }} sends runs, but none has passed or failed a scorer for 30 minutes"
          runbook: docs/reference/alerts.md#agentnotscored

      - alert: AgentSpansYieldNoRuns
        expr: max by (service_name, reason) (spangauge_runless_traces{reason!~"not_ai|no_conversation"}) > 0
        for: 10m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.service_name }} sends model spans that yield no run: {{ $labels.reason }}"
          runbook: docs/reference/alerts.md#agentspansyieldnoruns

  # Few series and few samples, so that a chart of 1,000 agents over a week is cheap. No alert reads these.
  - name: spangauge-dashboards
    interval: 1m
    rules:
      - record: spangauge:dashboard_rules_loaded
        expr: vector(1)
      - record: spangauge:all_runs_15m
        expr: sum by (status) (spangauge:runs_15m)
      - record: spangauge:agent_runs_15m
        expr: sum by (service_name, environment, agent) (spangauge:runs_15m)
      - record: spangauge:agent_wrong_runs_15m
        expr: sum by (service_name, environment, agent) (spangauge:runs_15m{status=~"error|incomplete"})
      - record: spangauge:agent_cost_usd_15m
        expr: |
          sum by (service_name, environment, agent) (
            max_over_time(spangauge_cost_usd_total[15m])
            unless spangauge_cost_usd_total offset 15m
            unless resets(spangauge_cost_usd_total[15m]) > 0
            and on (job, instance) (
              spangauge_info offset 15m
              unless on (job, instance) (last_over_time(spangauge_info[15m]) unless spangauge_info offset 15m)
              or min_over_time(process_start_time_seconds[15m]) > time() - 900
            )
            or increase(spangauge_cost_usd_total[15m])
          )
      - record: spangauge:agent_score_change
        expr: |
          min by (service_name, environment, agent) (
            max by (service_name, environment, agent, scorer) (spangauge_quality_score)
            - max by (service_name, environment, agent, scorer) (spangauge_quality_baseline)
          )

  - name: spangauge-service
    rules:
      - alert: SpangaugeNoRuns
        # The gauge has these reasons only while there is no run at all. One alert stands for every service.
        expr: |
          sum(spangauge_runless_traces{reason=~"not_ai|no_conversation"})
          unless sum(spangauge_runless_traces{reason!~"not_ai|no_conversation"})
        for: 10m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            Spans arrive{{ with query "topk(1, spangauge_runless_traces)" }}, most from
            {{ first . | label "service_name" }}{{ end }}, but none is an agent's: instrument its model calls
          runbook: docs/reference/alerts.md#spangaugenoruns

      - alert: SpangaugeJudgeFailing
        # The minimum is low because a failing judge is tried only every minute or two.
        expr: |
          (sum by (scorer) (increase(spangauge_judge_errors_total[15m])) >= 5)
          / sum by (scorer) (increase(spangauge_judge_calls_total[15m]))
          > 0.5
        for: 10m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests to the judge of {{ $labels.scorer }} fail"
          runbook: docs/reference/alerts.md#spangaugejudgefailing

      - alert: SpangaugeJudgeBudgetSpent
        # A paced budget runs out as its period ends, so the alert cannot begin in the last fifth.
        expr: |
          max by (unit, period) (spangauge_judge_budget_remaining / spangauge_judge_budget_limit) < 0.05
          and on (unit, period) (
            spangauge_judge_budget_limit{period="hour"} and on () minute() < 48
            or spangauge_judge_budget_limit{period="day"} and on () hour() < 19
            or ALERTS{alertname="SpangaugeJudgeBudgetSpent"}
          )
        for: 2m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The judges have {{ $value | humanizePercentage }} of budget.{{ $labels.unit }}_per_{{ $labels.period }} left"
          runbook: docs/reference/alerts.md#spangaugejudgebudgetspent

      - alert: SpangaugeIngestRefused
        # Left out: restarts, and callers that are not sending spans, such as a metrics exporter or a probe.
        expr: |
          sum by (reason) (
            increase(spangauge_requests_refused_total{reason!~"shutting_down|wrong_path|wrong_method"}[5m])
          ) > 0
        for: 10m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: "spangauge keeps refusing requests: {{ $labels.reason }}"
          runbook: docs/reference/alerts.md#spangaugeingestrefused

      - alert: SpangaugeRunLimitReached
        expr: |
          sum(increase(spangauge_spans_ignored_total{reason="over_limit"}[15m])) > 0
          or time() - max(spangauge_last_limit_timestamp_seconds > 0) < 15 * 60
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: A run met a limit or an outage of spangauge's own, so part of it was dropped or not scored
          runbook: docs/reference/alerts.md#spangaugerunlimitreached

      - alert: SpangaugeLabelCapReached
        expr: |
          sum by (label) (increase(spangauge_label_overflows_total[15m])) > 0
          or label_replace(sum(increase(spangauge_runs_unwatched_total[15m])) > 0, "label", "agent", "", "")
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: "There are too many {{ $labels.label }} names, so the quietest are counted as __other__"
          runbook: docs/reference/alerts.md#spangaugelabelcapreached

      - alert: SpangaugeBacklogGrowing
        expr: |
          label_replace(
            max(spangauge_inbox_age_seconds) > 2 * 60
            unless max(spangauge_inbox_age_seconds) < max(spangauge_inbox_age_seconds offset 5m),
            "queue", "inbox", "", ""
          )
          or label_replace(
            max by (scorer) (spangauge_job_queue_age_seconds) > 30 * 60
            unless
            max by (scorer) (spangauge_job_queue_age_seconds) < max by (scorer) (spangauge_job_queue_age_seconds offset 5m),
            "queue", "jobs", "", ""
          )
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ with $labels.scorer }}The scorer {{ . }}{{ else }}The inbox{{ end }}
            is {{ $value | humanizeDuration }} behind and not catching up
          runbook: docs/reference/alerts.md#spangaugebackloggrowing

      - alert: SpangaugeConfigReloadFailed
        expr: min(spangauge_config_last_reload_successful) == 0
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: spangauge refused its changed configuration, and scores by the old one
          runbook: docs/reference/alerts.md#spangaugeconfigreloadfailed

      - alert: SpangaugeFileDamaged
        expr: max(spangauge_damaged_files) > 0
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: spangauge found a damaged file in its data directory, so spans or runs may be lost
          runbook: docs/reference/alerts.md#spangaugefiledamaged

      - alert: SpangaugeClockJumped
        expr: max(abs(spangauge_clock_jump_seconds)) > 60
        for: 2m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The clock of spangauge's machine has jumped by {{ $value | humanizeDuration }}"
          runbook: docs/reference/alerts.md#spangaugeclockjumped

      - alert: SpangaugeNoActiveMonitor
        # While no process answers at all, SpangaugeDown says so.
        expr: max(absent(spangauge_monitor_active == 1)) and on () up{job="spangauge"} == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No spangauge monitor is active, so quality is not being watched
          runbook: docs/reference/alerts.md#spangaugenoactivemonitor

      - alert: SpangaugeNoWorker
        # Only a worker that can read reports the backlog, so nothing else would show that spans are piling up.
        expr: max(spangauge_info) unless on () spangauge_inbox_depth
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No spangauge worker is reading spans, so no run is being scored
          runbook: docs/reference/alerts.md#spangaugenoworker

      - alert: SpangaugeNoReceiver
        # Workers on a Collector's topic need none. They have this counter from their start.
        expr: |
          max(spangauge_info{role="worker"})
          unless on () (spangauge_info{role=~"receiver|all"} or spangauge_spans_received_total{transport="kafka"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No spangauge receiver answers, so exporters are dropping spans
          runbook: docs/reference/alerts.md#spangaugenoreceiver

      - alert: SpangaugeDown
        # `absent` also covers a target that has gone from service discovery.
        expr: max(absent(up{job="spangauge"} == 1))
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: spangauge does not answer, so quality is not being watched
          runbook: docs/reference/alerts.md#spangaugedown

  - name: spangauge-delivery
    rules:
      - alert: SpangaugeWatchdog
        # It reads no series, so only a fault in Prometheus, Alertmanager or the way between them stops it.
        expr: vector(1)
        labels:
          severity: none
        annotations:
          summary: This alert always fires, to prove that spangauge's alerts are delivered
          runbook: docs/reference/alerts.md#spangaugewatchdog
