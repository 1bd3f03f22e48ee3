# promtool test rules deploy/prometheus/*.test.yml
rule_files:
  - rules.yml
evaluation_interval: 1m

tests:
  - name: a lasting fall fires after two minutes, outlasts a restart, and clears on recovery
    interval: 1m
    input_series:
      - series: spangauge_quality_pass_ratio{instance="a", service_name="shop", environment="prod", agent="travel", scorer="tool_trajectory"}
        values: 0.95 0.95 0.4 0.4 0.4 stale _ 0.4 0.9x9
      - series: spangauge_quality_samples{instance="a", service_name="shop", environment="prod", agent="travel", scorer="tool_trajectory"}
        values: 30x4 stale _ 30x10
    alert_rule_test:
      - {eval_time: 3m, alertname: AgentQualityLow, exp_alerts: []}
      - eval_time: 4m
        alertname: AgentQualityLow
        exp_alerts: &low
          - exp_labels: {severity: warning, service_name: shop, environment: prod, agent: travel, scorer: tool_trajectory}
            exp_annotations:
              summary: travel passes tool_trajectory in only 40% of recent runs
              runbook: docs/reference/alerts.md#agentqualitylow
      - {eval_time: 6m, alertname: AgentQualityLow, exp_alerts: *low}
      - {eval_time: 7m, alertname: AgentQualityLow, exp_alerts: *low}
      - {eval_time: 14m, alertname: AgentQualityLow, exp_alerts: []}

  - name: too few runs stay quiet, however busy another agent is
    interval: 1m
    input_series:
      - {series: 'spangauge_quality_pass_ratio{agent="quiet", scorer="tool_errors"}', values: 0x10}
      - {series: 'spangauge_quality_samples{agent="quiet", scorer="tool_errors"}', values: 29x10}
      - {series: 'spangauge_quality_pass_ratio{agent="busy", scorer="tool_errors"}', values: 0.8x10}
      - {series: 'spangauge_quality_samples{agent="busy", scorer="tool_errors"}', values: 900x10}
    alert_rule_test:
      - {eval_time: 10m, alertname: AgentQualityLow, exp_alerts: []}

  - name: a short dip stays quiet
    interval: 1m
    input_series:
      - {series: 'spangauge_quality_pass_ratio{agent="travel", scorer="tool_errors"}', values: 1 0.5 0.5 1 1}
      - {series: 'spangauge_quality_samples{agent="travel", scorer="tool_errors"}', values: 100x4}
    alert_rule_test:
      - {eval_time: 2m, alertname: AgentQualityLow, exp_alerts: []}
      - {eval_time: 3m, alertname: AgentQualityLow, exp_alerts: []}

  - name: incomplete runs count over all workers, and must be both many and a large share
    interval: 1m
    input_series:
      - {series: 'spangauge_runs_total{instance="a", agent="travel", status="ok"}', values: 0+6x40}
      - {series: 'spangauge_runs_total{instance="b", agent="travel", status="incomplete"}', values: 0+2x40}
      - {series: 'spangauge_runs_total{agent="busy", status="ok"}', values: 0+100x40}
      - {series: 'spangauge_runs_total{agent="busy", status="incomplete"}', values: 0+5x40}
      - {series: 'spangauge_runs_total{agent="quiet", status="incomplete"}', values: 0+0.5x40}
    alert_rule_test:
      - {eval_time: 10m, alertname: AgentRunsIncomplete, exp_alerts: []}
      - eval_time: 40m
        alertname: AgentRunsIncomplete
        exp_alerts:
          - exp_labels: {severity: warning, agent: travel}
            exp_annotations:
              summary: 25% of the runs of travel arrive incomplete
              runbook: docs/reference/alerts.md#agentrunsincomplete

  - name: silence is reported until runs return, but not for an agent that is seldom used
    interval: 1m
    input_series:
      - {series: 'spangauge_runs_total{agent="travel"}', values: 0+5x60 300x179 305+5x20}
      - {series: 'spangauge_last_run_timestamp_seconds{agent="travel"}', values: 0+60x60 3600x179 14460+60x20}
      - {series: 'spangauge_runs_total{agent="seldom"}', values: 0x59 3x200}
      - {series: 'spangauge_last_run_timestamp_seconds{agent="seldom"}', values: _x60 3600x200}
    alert_rule_test:
      - {eval_time: 90m, alertname: AgentNoTraffic, exp_alerts: []}
      - eval_time: 4h
        alertname: AgentNoTraffic
        exp_alerts:
          - exp_labels: {severity: warning, agent: travel}
            exp_annotations: {summary: travel has sent no run for 3h 0m 0s, runbook: docs/reference/alerts.md#agentnotraffic}
      - {eval_time: 4h10m, alertname: AgentNoTraffic, exp_alerts: []}

  - name: 25 minutes of failed scrapes lose no runs, so a later silence is still reported
    interval: 1m
    input_series:
      - {series: 'spangauge_runs_total{job="spangauge", instance="a", agent="travel"}', values: 0+0.6667x19 stale _x24 30+0.6667x15 40.001x120}
      - {series: 'spangauge_info{job="spangauge", instance="a"}', values: 1x19 stale _x24 1x140}
      - {series: 'spangauge_last_run_timestamp_seconds{agent="travel"}', values: 0+60x19 stale _x24 2700+60x15 3600x120}
    promql_expr_test:
      - {eval_time: 60m, expr: 'round(sum(spangauge:runs_1h))', exp_samples: [{labels: '{}', value: 40}]}
    alert_rule_test:
      - eval_time: 100m
        alertname: AgentNoTraffic
        exp_alerts:
          - exp_labels: {severity: warning, agent: travel}
            exp_annotations: {summary: travel has sent no run for 40m 0s, runbook: docs/reference/alerts.md#agentnotraffic}

  - name: skips are not scores, failures are, and an idle agent needs none
    interval: 1m
    input_series:
      - {series: 'spangauge_runs_total{agent="skipped"}', values: 0+5x40}
      - {series: 'spangauge_scores_total{agent="skipped", outcome="skipped"}', values: 0+5x40}
      - {series: 'spangauge_scores_total{agent="skipped", outcome="pass"}', values: 7x40}
      - {series: 'spangauge_runs_total{agent="unselected"}', values: 0+5x40}
      - {series: 'spangauge_runs_total{agent="failing"}', values: 0+5x40}
      - {series: 'spangauge_scores_total{agent="failing", outcome="fail"}', values: 0+5x40}
      - {series: 'spangauge_runs_total{agent="idle"}', values: 900x40}
    alert_rule_test:
      - {eval_time: 10m, alertname: AgentNotScored, exp_alerts: []}
      - eval_time: 40m
        alertname: AgentNotScored
        exp_alerts:
          - exp_labels: {severity: warning, agent: skipped}
            exp_annotations:
              summary: skipped sends runs, but none has passed or failed a scorer for 30 minutes
              runbook: docs/reference/alerts.md#agentnotscored
          - exp_labels: {severity: warning, agent: unselected}
            exp_annotations:
              summary: unselected sends runs, but none has passed or failed a scorer for 30 minutes
              runbook: docs/reference/alerts.md#agentnotscored
