---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: machinedisruptionbudgets.muster.dev
spec:
  group: muster.dev
  names:
    kind: MachineDisruptionBudget
    listKind: MachineDisruptionBudgetList
    plural: machinedisruptionbudgets
    shortNames:
    - mdb
    singular: machinedisruptionbudget
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - description: Machines that the budget covers
      jsonPath: .status.selected
      name: Selected
      type: integer
    - description: maxDisrupted as a count
      jsonPath: .status.limit
      name: Limit
      type: integer
    - description: Machines that are being deleted or are down
      jsonPath: .status.disrupted
      name: Disrupted
      type: integer
    - description: Whether another Machine may go
      jsonPath: .status.conditions[?(@.type=="DisruptionAllowed")].reason
      name: Status
      type: string
    - description: When the next window opens
      jsonPath: .status.nextWindow
      name: Next window
      type: string
    - description: Time since the budget was created
      jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - description: The status in full
      jsonPath: .status.conditions[?(@.type=="DisruptionAllowed")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          MachineDisruptionBudget limits how many of a namespace's Machines Muster disrupts at once, and when.
          A Machine goes only if every budget that selects it allows that.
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
            description: The Machines that the budget covers, and its limits.
            properties:
              maxDisrupted:
                anyOf:
                - type: integer
                - type: string
                description: |-
                  How many of the selected Machines may be disrupted at once, whoever caused that. A count, or a
                  percentage that is rounded down, but not below one. 0 and 0% allow none. If absent, there is no limit.
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a count from 0 to 100000, or a percentage from
                    0% to 100%
                  rule: 'type(self) == int ? self >= 0 && self <= 100000 : self.matches(''^(100|[1-9]?[0-9])%$'')'
              oneZoneAtATime:
                description: Lets a Machine go only while no selected Machine of another
                  zone is disrupted.
                type: boolean
              reasons:
                description: |-
                  The deletions that the budget holds. The default is all planned work: Rollout, Replace, MaxAge,
                  Evacuation and Return.
                items:
                  description: DisruptionReason is a kind of deletion that a budget
                    can hold.
                  enum:
                  - Rollout
                  - Replace
                  - MaxAge
                  - Evacuation
                  - Return
                  - Repair
                  - Rebalance
                  type: string
                maxItems: 7
                type: array
                x-kubernetes-list-type: set
              selector:
                description: Selects Machines by their labels. If it is empty or absent,
                  it selects all in the namespace.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              windows:
                description: When deletions may begin. Any one window will do. If
                  there is none, they may begin at any time.
                items:
                  description: Window is a recurring period.
                  properties:
                    duration:
                      description: How long it stays open.
                      maxLength: 32
                      minLength: 2
                      pattern: ^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,7}s)?$
                      type: string
                    schedule:
                      description: When the window opens, as a cron schedule of five
                        fields. "0 2 * * sat" is 02:00 each Saturday.
                      maxLength: 256
                      type: string
                    timeZone:
                      description: The schedule's time zone, such as Europe/Berlin.
                        The default is UTC.
                      maxLength: 64
                      type: string
                  required:
                  - duration
                  - schedule
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-type: atomic
            type: object
          status:
            description: 'How much of the budget is in use. It only reports: Muster
              decides from the Machines themselves.'
            properties:
              conditions:
                description: Accepted says whether the budget is valid, and DisruptionAllowed
                  whether another Machine may go.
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
              disrupted:
                description: How many are being deleted, are down, or were deleted
                  and still lack their replacement.
                format: int32
                type: integer
              limit:
                description: maxDisrupted as a count.
                format: int32
                type: integer
              nextWindow:
                description: When the next window opens.
                format: date-time
                type: string
              observedGeneration:
                description: The budget's generation that this status was taken for.
                format: int64
                type: integer
              selected:
                description: How many Machines the budget covers, without those beyond
                  their set's replicas.
                format: int32
                type: integer
              waiting:
                description: The sets that wait for a place, in the order in which
                  they will get one.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              windowCloses:
                description: When the window that is open now closes.
                format: date-time
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
