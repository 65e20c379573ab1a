# Tests for promtool. Each asks which alerts fire, with a sample a minute.
rule_files: [rules.yaml]
tests:
  - name: a leader and a standby
    interval: 1m
    input_series:
      - {series: 'muster_leader{pod="a"}', values: 1x30}
      - {series: 'muster_leader{pod="b"}', values: 0x30}
      - {series: 'muster_takeover_state{pod="a", state="ours"}', values: 1x30}
      - {series: 'muster_takeover_state{pod="b", state="ours"}', values: 1x30}
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []
  - name: no pod was ever scraped
    interval: 1m
    input_series: []
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{alertname="MusterHasNoLeader", severity="critical"}', value: 1}]
  - name: the leader is gone
    interval: 1m
    input_series:
      - {series: 'muster_leader{pod="a"}', values: 1x9 stale}
      - {series: 'muster_takeover_state{pod="a", state="ours"}', values: 1x9 stale}
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples: []
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 16m
        exp_samples: [{labels: '{alertname="MusterHasNoLeader", severity="critical"}', value: 1}]
  - name: no replica can lead
    interval: 1m
    input_series:
      - {series: 'muster_leader{pod="a"}', values: 0x30}
      - {series: 'muster_takeover_state{pod="a", state="ours"}', values: 1x30}
      - {series: 'muster_takeover_state{pod="a", state="waiting"}', values: 0x30}
      - {series: 'muster_takeover_state{pod="a", state="displaced"}', values: 0x30}
      - {series: 'muster_shadow{pod="a"}', values: 0x30}
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{alertname="MusterHasNoLeader", severity="critical"}', value: 1}]
  - name: a waiting replica, which then goes
    interval: 1m
    input_series:
      - {series: 'muster_leader{pod="a"}', values: 0x19 stale}
      - {series: 'muster_takeover_state{pod="a", state="waiting"}', values: 1x19 stale}
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 19m
        exp_samples: []
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 26m
        exp_samples: [{labels: '{alertname="MusterHasNoLeader", severity="critical"}', value: 1}]
  - name: a take-over is under way
    interval: 1m
    input_series:
      - {series: 'muster_leader{pod="a"}', values: 0x30}
      - {series: 'muster_takeover_state{pod="a", state="taking"}', values: 1x30}
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []
  - name: the original has resumed
    interval: 1m
    input_series:
      - {series: 'muster_leader{pod="a"}', values: 0x30}
      - {series: 'muster_takeover_state{pod="a", state="displaced"}', values: 1x30}
      - {series: 'muster_takeover_state{pod="b", state="displaced"}', values: 1x30}
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{alertname="MusterDisplaced", severity="critical"}', value: 1}]
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="MusterDisplaced", severity="critical"}', value: 1}]
  - name: a shadow disagrees briefly, and then for long
    interval: 1m
    input_series:
      - {series: 'muster_leader{pod="a"}', values: 0x60}
      - {series: 'muster_shadow{pod="a"}', values: 1x60}
      - {series: 'muster_shadow_disagreements{pod="a", kind="orphan"}', values: 1x9 0x9 2x40}
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 36m
        exp_samples: [{labels: '{alertname="MusterShadowDisagrees", severity="warning"}', value: 1}]
  - name: a freeze outlasts a fail-over, and is lifted
    interval: 1m
    input_series:
      - {series: 'muster_leader{pod="a"}', values: 1x14 stale}
      - {series: 'muster_leader{pod="b"}', values: 0x15 1x20}
      - {series: 'muster_frozen{pod="a", namespace="n"}', values: 0x4 1x9 stale}
      - {series: 'muster_frozen{pod="b", namespace="n"}', values: _x16 1x9 0x9}
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{alertname="MusterFrozen", severity="warning"}', value: 1}]
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{alertname="MusterFrozen", severity="warning"}', value: 1}]
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 17m
        exp_samples: [{labels: '{alertname="MusterFrozen", severity="warning"}', value: 1}]
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 26m
        exp_samples: []
  - name: one budget is invalid, and is then deleted
    interval: 1m
    input_series:
      - {series: 'muster_leader{pod="a"}', values: 1x30}
      - {series: 'muster_budget_valid{namespace="n", name="good"}', values: 1x30}
      - {series: 'muster_budget_valid{namespace="n", name="bad"}', values: 0x9 stale}
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{alertname="MusterBudgetInvalid", severity="warning"}', value: 1}]
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples: []
