# Prometheus reads this file as it is, and the chart wraps it in a PrometheusRule.
groups:
  # These keep the original's names and waits, so that routes and silences carry over.
  - name: machine-api
    rules:
      - alert: MachineWithoutValidNode
        expr: count by (namespace, name) (mapi_machine_created_timestamp_seconds unless on (node) kube_node_info)
        for: 60m
        labels: {severity: warning}
        annotations:
          summary: Machine {{ $labels.name }} has had no Node for an hour.
          runbook: The Machine's Ready condition names the missing step. If this fires for every Machine, kube-state-metrics is not being scraped.
      - alert: MachineWithNoRunningPhase
        expr: count by (namespace, name) (mapi_machine_created_timestamp_seconds{phase!~"Running|Deleting"})
        for: 60m
        labels: {severity: warning}
        annotations:
          summary: Machine {{ $labels.name }} has been neither Running nor Deleting for an hour.
          runbook: Fix what the Machine's Ready condition names. A Failed Machine never recovers, so delete it.
      - alert: MachineNotYetDeleted
        # Looking back keeps a fail-over from restarting the six hours.
        expr: count by (namespace, name) (last_over_time(mapi_machine_created_timestamp_seconds{phase="Deleting"}[15m]))
        for: 360m
        labels: {severity: warning}
        annotations:
          summary: Machine {{ $labels.name }} has been Deleting for six hours.
          runbook: The Machine's Ready condition names the hook, pod or cloud resource in the way. Removing the finalizer can leak the instance.
      - alert: MachineAPIOperatorMetricsCollectionFailing
        expr: mapi_mao_collector_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Muster cannot read what {{ $labels.kind }} counts, so other alerts are blind.
          runbook: Look in the leader's log for a failed list or watch, and check its Role.
      - alert: MachineHealthCheckUnterminatedShortCircuit
        expr: mapi_machinehealthcheck_short_circuit == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Health check {{ $labels.name }} has had more unhealthy Machines than maxUnhealthy for 30 minutes.
          runbook: Find what the unhealthy Machines have in common, then mend or delete them until the check is under its limit.
      - alert: MachineApproverMaxPendingCSRsReached
        expr: mapi_current_pending_csr > mapi_max_pending_csr
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: More kubelet certificate requests are pending than the fleet can explain.
          runbook: Run kubectl describe csr to see who asks and why each waits, and delete the requests that no Machine accounts for.

  - name: muster
    rules:
      - alert: MusterHasNoLeader
        # A shadow never leads, and in those three states the Leases are the original's or are changing hands.
        expr: absent(muster_leader == 1 or muster_shadow == 1 or muster_takeover_state{state=~"waiting|taking|displaced"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of Muster is acting, or none is being scraped.
          runbook: Check that the pods run. A line "Waiting to lead" in their log names the Lease in the way and its holder.
      - alert: MusterDisplaced
        expr: max by (namespace) (muster_takeover_state{state="displaced"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The original has resumed after a take-over, so Muster does not act and its policies do not apply.
          runbook: Find why Muster was away. Then run muster takeover to lead again, or muster handback to stay with the original.
      - alert: MusterShadowDisagrees
        expr: max by (namespace, kind) (muster_shadow_disagreements) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Muster's shadow disagrees with the original in {{ $value }} cases of the kind {{ $labels.kind }}."
          runbook: The shadow's log names each case, and what Muster would do about it. Settle them before you run muster takeover.
      - alert: MusterInventoryStale
        expr: max by (provider, scope, credentials) (muster_inventory_age_seconds) > 180
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Muster cannot list instances on {{ $labels.provider }} {{ $labels.scope }}, or not in every zone.
          runbook: The Ready condition of that account's Machines has the cloud's answer. Check the credentials and the route to the endpoint.
      - alert: MusterCloudUnauthorised
        expr: sum by (provider, operation) (rate(muster_cloud_calls_total{class="Unauthorised"}[15m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: Operation {{ $labels.operation }} on {{ $labels.provider }} keeps failing for want of a credential or permission.
          runbook: Run kubectl get machines -o wide for the refused call, then renew the Secret or grant the permission.
      - alert: MusterCloudThrottled
        expr: sum by (provider, scope) (rate(muster_cloud_throttled_total[5m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Calls to {{ $labels.provider }} {{ $labels.scope }} have been throttled for 30 minutes.
          runbook: Find what else uses the account's request quota, or have the quota raised. Without --poll-interval, Muster reads least.
      - alert: MusterEventQueueFailing
        expr: sum by (provider, class, permission) (rate(muster_event_queue_failures_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The event queue on {{ $labels.provider }} keeps failing, so spot notices may be missed: {{ $labels.class }} {{ $labels.permission }}"
          runbook: Grant the permission if one is named. Otherwise the leader's log has the cause. Polling goes on meanwhile.
      - alert: MusterLaunchesRefused
        expr: sum by (namespace, reason) (muster_machines{reason=~"InsufficientCapacity|QuotaExceeded"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} Machines cannot launch: {{ $labels.reason }}."
          runbook: Raise the quota, or choose another instance type or zone. Muster keeps trying.
      - alert: MusterLaunchesGivenUp
        # The autoscaler tries a set again at least every 30 minutes. One refusal alone does not fire.
        expr: sum(increase(muster_machines_given_up_total[35m])) > 0
        for: 40m
        labels: {severity: warning}
        annotations:
          summary: The cloud keeps refusing the launches that the cluster autoscaler asks for.
          runbook: The sets' GivingUp events have the cloud's message. Raise the quota, or choose another instance type or zone.
      - alert: MusterDrainStuck
        expr: max by (namespace, name, node) (muster_drain_age_seconds) > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node }} has been draining for an hour.
          runbook: The Machine's Ready condition names the pods and budgets. Make room for them, or annotate the Machine with muster.dev/drain-timeout.
      - alert: MusterBrakeEngaged
        expr: max by (namespace) (muster_brake_engaged) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Much of the fleet turned unhealthy together, so Muster is holding back remediation.
          runbook: Look for a shared cause in the network, the control plane or a zone before you delete any Machine.
      - alert: MusterFrozen
        # Looking back keeps a fail-over from clearing the alert. The same replica's 0 clears it at once.
        expr: max by (namespace) (last_over_time(muster_frozen[3m])) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Deletions are frozen in {{ $labels.namespace }}, so Muster repairs and replaces no Machine there.
          runbook: Run muster get to see who asked for the freeze, why and until when. Lift it with muster unfreeze.
      - alert: MusterBudgetInvalid
        expr: min by (namespace, name) (muster_budget_valid) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: MachineDisruptionBudget {{ $labels.name }} is invalid, so planned work waits.
          runbook: The budget's Accepted condition names the field to correct. muster lint checks a budget before you apply it.
      - alert: MusterOrphanInstances
        expr: max by (provider, scope) (muster_orphan_instances) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} instances on {{ $labels.provider }} {{ $labels.scope }} carry the cluster's tag and belong to no Machine."
          runbook: Muster's events and log name them. It never deletes them, so check each in the cloud's console and end it there.
      - alert: MusterDuplicateInstances
        expr: max by (namespace) (muster_duplicate_instances) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} instances duplicate those of Machines."
          runbook: The InstanceUnique condition names them. End them in the cloud's console, or delete the Machine, which ends them all.
