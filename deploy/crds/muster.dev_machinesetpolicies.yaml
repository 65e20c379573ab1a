---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: machinesetpolicies.muster.dev
spec:
  group: muster.dev
  names:
    kind: MachineSetPolicy
    listKind: MachineSetPolicyList
    plural: machinesetpolicies
    shortNames:
    - msp
    singular: machinesetpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - description: Machines wanted
      jsonPath: .status.desired
      name: Desired
      type: integer
    - description: Machines that exist
      jsonPath: .status.replicas
      name: Current
      type: integer
    - description: Machines that match the template
      jsonPath: .status.updated
      name: Updated
      type: integer
    - description: Machines ready for minReadySeconds
      jsonPath: .status.available
      name: Available
      type: integer
    - description: Machines of another type or market than the template's
      jsonPath: .status.fallback
      name: Fallback
      type: integer
    - description: What the policy is waiting for
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Status
      type: string
    - description: Time since the policy was created
      jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - description: The status in full
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          MachineSetPolicy adds rolling updates, capacity fallback, zones and self-repair
          to the MachineSet of the same name and namespace.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: What the set does beyond keeping its count. Everything is
              off unless asked for.
            properties:
              fallback:
                description: What to launch when the cloud definitely has no capacity
                  for the template.
                properties:
                  instanceTypes:
                    description: The types to try after the template's, in order.
                      They must suit its image.
                    items:
                      maxLength: 100
                      pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
                      type: string
                    maxItems: 16
                    type: array
                    x-kubernetes-list-type: atomic
                    x-kubernetes-validations:
                    - message: must not name a type twice
                      rule: self.all(a, self.exists_one(b, a == b))
                  maxOnDemand:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      How many of the set's Machines may fall back to on-demand. A count, or a percentage
                      of replicas that is rounded down. If absent, all may.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a count from 0 to 100000, or a percentage from
                        0% to 100%
                      rule: 'type(self) == int ? self >= 0 && self <= 100000 : self.matches(''^(100|[1-9]?[0-9])%$'')'
                  onDemand:
                    description: |-
                      Lets a spot set launch on-demand instances, at their price, when no type has
                      spot capacity.
                    type: boolean
                  returnAfter:
                    description: |-
                      How long after a fallback the template's own type and market are tried again. The
                      old Machine stays unless the new one joins. At least 5m. If absent, a fallback stays.
                    maxLength: 32
                    minLength: 2
                    pattern: ^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,7}s)?$
                    type: string
                type: object
                x-kubernetes-validations:
                - message: must give instanceTypes or onDemand
                  rule: has(self.instanceTypes) && size(self.instanceTypes) > 0 ||
                    has(self.onDemand)
                - message: 'maxOnDemand needs onDemand: true'
                  rule: '!has(self.maxOnDemand) || has(self.onDemand) && self.onDemand'
              keepFailed:
                description: Keeps Machines that never joined for inspection, while
                  their replacements start.
                properties:
                  for:
                    default: 1h
                    description: How long each is kept.
                    maxLength: 32
                    minLength: 2
                    pattern: ^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,7}s)?$
                    type: string
                  max:
                    default: 1
                    description: How many are kept at once.
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
                type: object
              replaceFailed:
                description: Replaces Failed Machines, with a growing delay while
                  the replacements fail too.
                type: boolean
              replaceOnRebalance:
                description: |-
                  Starts the replacement of a spot Machine at the cloud's early warning, and
                  drains the Machine once the replacement is available.
                type: boolean
              rollout:
                description: |-
                  Replaces Machines that differ from the template, a few at a time and through
                  the normal drain. An empty object turns it on. Control-plane Machines never roll.
                properties:
                  maxAge:
                    description: |-
                      Replaces Machines by this age. Each expires at a time of its own in the last fifth
                      of that age, so that Machines made together do not expire together.
                    maxLength: 32
                    minLength: 2
                    pattern: ^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,7}s)?$
                    type: string
                  maxSurge:
                    anyOf:
                    - type: integer
                    - type: string
                    default: 1
                    description: |-
                      How many Machines there may be beyond the set's replicas, counting those that
                      are still draining. A count, or a percentage of replicas that is rounded up.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a count from 0 to 100000, or a percentage from
                        0% to 100%
                      rule: 'type(self) == int ? self >= 0 && self <= 100000 : self.matches(''^(100|[1-9]?[0-9])%$'')'
                  maxUnavailable:
                    anyOf:
                    - type: integer
                    - type: string
                    default: 0
                    description: |-
                      How far below the set's replicas the rollout may take the available Machines.
                      A count, or a percentage of replicas that is rounded down.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a count from 0 to 100000, or a percentage from
                        0% to 100%
                      rule: 'type(self) == int ? self >= 0 && self <= 100000 : self.matches(''^(100|[1-9]?[0-9])%$'')'
                  pauseAfter:
                    description: |-
                      Pauses each rollout of a new template once it has made this many Machines, until
                      `muster rollout resume` lets it go on.
                    format: int32
                    minimum: 1
                    type: integer
                  paused:
                    description: Holds the rollout where it is. The set still scales,
                      from its current template.
                    type: boolean
                  progressDeadlineSeconds:
                    description: |-
                      How long a new Machine may take to become ready before the rollout counts as
                      stalled. The default is 600. A stalled rollout goes on if the Machine joins later.
                    format: int32
                    minimum: 1
                    type: integer
                  replaceOnNewImage:
                    description: |-
                      On OpenShift, also replaces Machines that differ only in their boot image. The
                      machine-config operator writes a new one into the template at each upgrade, so
                      by default that replaces none. Elsewhere a new image always does.
                    type: boolean
                  restart:
                    description: |-
                      A new value replaces every Machine, even those that match the template. Any
                      text will do: `muster rollout restart` writes the time. Clearing it replaces none.
                    maxLength: 64
                    type: string
                type: object
                x-kubernetes-validations:
                - message: maxSurge and maxUnavailable must not both be zero, or no
                    Machine could be replaced
                  rule: '!has(self.maxSurge) || !has(self.maxUnavailable) || !(string(self.maxSurge)
                    in [''0'', ''0%''] && string(self.maxUnavailable) in [''0'', ''0%''])'
              syncNodeMetadata:
                description: |-
                  Carries the template's labels, annotations and taints to existing Machines and
                  their Nodes, without replacing them. Only keys that Muster set are ever removed.
                type: boolean
              zones:
                description: The zones to spread Machines evenly over, in place of
                  the template's zone.
                items:
                  description: Zone is one place for Machines.
                  properties:
                    evacuate:
                      description: 'Empties the zone: it gets no new Machines, and
                        those in it are replaced in other zones.'
                      type: boolean
                    name:
                      description: 'The zone as the cloud names it: us-east-1a, us-central1-a,
                        or 1 on Azure.'
                      maxLength: 63
                      pattern: ^[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?$
                      type: string
                    subnet:
                      description: The zone's subnet, in place of the template's.
                        On AWS a subnet lies in one zone.
                      maxLength: 256
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: must not evacuate every zone; add a zone for the Machines
                    to go to
                  rule: size(self) == 0 || self.exists(z, !has(z.evacuate) || !z.evacuate)
            type: object
          status:
            description: How far it has come, and what it is waiting for.
            properties:
              abandoned:
                description: |-
                  A new Machine that did not work, and that the autoscaler gave up on. It holds the
                  rollout until the template changes, the rollout is restarted, or another joins.
                properties:
                  attempts:
                    description: How many rounds of replacement there have been since
                      the set was last whole.
                    format: int32
                    type: integer
                  machine:
                    description: The Machine's name.
                    type: string
                  message:
                    description: That cause in full.
                    type: string
                  reason:
                    description: A one-word cause.
                    type: string
                  template:
                    description: A fingerprint of the template at that time. A new
                      template is tried at once.
                    type: string
                  time:
                    description: When it was found.
                    format: date-time
                    type: string
                type: object
              available:
                description: How many have had a ready Node for minReadySeconds.
                format: int32
                type: integer
              canary:
                description: |-
                  The revision whose rollout is limited by spec.rollout.pauseAfter. The rollout goes on
                  once the policy's annotation muster.dev/promoted has this value.
                type: string
              conditions:
                description: Ready sums up Accepted, UpToDate, CapacityAvailable and
                  Healthy.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              deleting:
                description: How many further Machines are still being drained or
                  terminated.
                format: int32
                type: integer
              desired:
                description: The set's spec.replicas.
                format: int32
                type: integer
              fallback:
                description: How many have another instance type or market than the
                  template's, for want of capacity.
                format: int32
                type: integer
              heldBy:
                description: The rule that holds the rollout, such as OutsideWindow,
                  if the UpToDate condition names one.
                type: string
              kept:
                description: The Machines that spec.keepFailed keeps for inspection.
                  No other field counts them.
                items:
                  description: KeptMachine is a Machine that did not join in time,
                    and is kept for inspection.
                  properties:
                    machine:
                      description: The Machine's name.
                      type: string
                    until:
                      description: When it is due for deletion.
                      format: date-time
                      type: string
                  required:
                  - machine
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - machine
                x-kubernetes-list-type: map
              lastFailure:
                description: The latest Machine that replaceFailed found. It clears
                  once the set is whole again.
                properties:
                  attempts:
                    description: How many rounds of replacement there have been since
                      the set was last whole.
                    format: int32
                    type: integer
                  machine:
                    description: The Machine's name.
                    type: string
                  message:
                    description: That cause in full.
                    type: string
                  reason:
                    description: A one-word cause.
                    type: string
                  template:
                    description: A fingerprint of the template at that time. A new
                      template is tried at once.
                    type: string
                  time:
                    description: When it was found.
                    format: date-time
                    type: string
                type: object
              nextRetry:
                description: The time before which no further Failed Machine is replaced.
                format: date-time
                type: string
              observedGeneration:
                description: The policy's generation that this status was taken for.
                format: int64
                type: integer
              observedSetGeneration:
                description: The MachineSet's generation that this status was taken
                  for.
                format: int64
                type: integer
              olderImage:
                description: |-
                  How many count as updated although they have an older boot image than the template.
                  See spec.rollout.replaceOnNewImage.
                format: int32
                type: integer
              outdated:
                description: How many do not, or are due for replacement for another
                  reason.
                format: int32
                type: integer
              replicas:
                description: How many Machines the set has, without those that are
                  being deleted.
                format: int32
                type: integer
              return:
                description: The last try to return from a fallback, unless it succeeded.
                  See spec.fallback.returnAfter.
                properties:
                  abandoned:
                    description: Whether the autoscaler gave up on the trial Machine.
                      An old Machine then stays beyond the lowered replicas.
                    type: boolean
                  lastTry:
                    description: When the try began or, once it has failed, when it
                      failed.
                    format: date-time
                    type: string
                  machine:
                    description: The trial Machine that failed, which may be gone
                      by now.
                    type: string
                  message:
                    description: Why the try failed.
                    type: string
                  nextTry:
                    description: The time before which there is no other try.
                    format: date-time
                    type: string
                type: object
              scalingDownTo:
                description: |-
                  How many the set will have when the scale-down that is under way ends. No freeze or
                  budget holds that. They do hold the removal of any further Machine.
                format: int32
                type: integer
              shortages:
                description: What the cloud lately had no capacity for. New and waiting
                  Machines avoid it.
                items:
                  description: Shortage is a definite refusal for want of capacity,
                    or of a type or zone that the policy chose.
                  properties:
                    instanceType:
                      description: The instance type.
                      type: string
                    lastSeen:
                      description: When it last did.
                      format: date-time
                      type: string
                    market:
                      description: Spot or OnDemand.
                      enum:
                      - Spot
                      - OnDemand
                      type: string
                    message:
                      description: The cloud's words.
                      type: string
                    reason:
                      description: The kind of refusal, unless it was for want of
                        capacity.
                      type: string
                    since:
                      description: When the cloud first refused.
                      format: date-time
                      type: string
                    until:
                      description: When it is forgotten.
                      format: date-time
                      type: string
                    zone:
                      description: The zone, if the Machine named one.
                      type: string
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              stuck:
                description: How many are not expected to become available by themselves.
                format: int32
                type: integer
              surge:
                description: How many are beyond spec.replicas for the sake of a rollout.
                  A pause keeps that many.
                format: int32
                type: integer
              updated:
                description: How many of them match the template, or a variant of
                  it that the policy gave them.
                format: int32
                type: integer
              updatedAvailable:
                description: How many are both updated and available.
                format: int32
                type: integer
              zones:
                description: Where the Machines are, when the policy has zones.
                items:
                  description: ZoneStatus counts the Machines in one zone.
                  properties:
                    available:
                      description: How many of them are available.
                      format: int32
                      type: integer
                    evacuated:
                      description: Whether it is kept empty. The evacuation is complete
                        when it has no Machines.
                      type: boolean
                    name:
                      description: The zone.
                      type: string
                    replicas:
                      description: How many Machines it has.
                      format: int32
                      type: integer
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
