---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: machinesets.machine.openshift.io
spec:
  group: machine.openshift.io
  names:
    kind: MachineSet
    listKind: MachineSetList
    plural: machinesets
    singular: machineset
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - description: Machines wanted
      jsonPath: .spec.replicas
      name: Desired
      type: integer
    - description: Machines that exist
      jsonPath: .status.replicas
      name: Current
      type: integer
    - description: Machines whose Node is ready
      jsonPath: .status.readyReplicas
      name: Ready
      type: integer
    - description: Machines ready for minReadySeconds
      jsonPath: .status.availableReplicas
      name: Available
      type: integer
    - description: Time since the MachineSet was created
      jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: MachineSet keeps a chosen number of like Machines.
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
            description: How many Machines to keep, and of what sort.
            properties:
              authoritativeAPI:
                default: MachineAPI
                description: Which API should be in charge. A change takes effect
                  when status.authoritativeAPI follows it.
                enum:
                - MachineAPI
                - ClusterAPI
                type: string
              deletePolicy:
                description: Which Machines go first when there are too many. Unset
                  means Random.
                enum:
                - Random
                - Newest
                - Oldest
                type: string
              minReadySeconds:
                description: How long a Node must stay ready before its Machine counts
                  as available.
                format: int32
                type: integer
              replicas:
                default: 1
                description: How many Machines to keep.
                format: int32
                type: integer
              selector:
                description: Which Machines belong to the set. It must select the
                  template's labels.
                properties:
                  matchExpressions:
                    description: Further tests on a Machine's labels.
                    items:
                      description: Expression is a test on one label.
                      properties:
                        key:
                          description: The label to test.
                          type: string
                        operator:
                          description: In, NotIn, Exists or DoesNotExist.
                          type: string
                        values:
                          description: What In and NotIn compare with. The other operators
                            take none.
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
                    description: Labels that a Machine must carry, with these values.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              template:
                description: What new Machines are made from.
                properties:
                  metadata:
                    description: Labels and annotations for each new Machine.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations to pass on.
                        type: object
                      generateName:
                        description: Stored, and not passed on.
                        type: string
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels to pass on.
                        type: object
                      name:
                        description: Stored, and not passed on.
                        type: string
                      namespace:
                        description: Stored, and not passed on.
                        type: string
                      ownerReferences:
                        description: Stored, and not passed on.
                        items:
                          description: Owner is an object that another depends on.
                          properties:
                            apiVersion:
                              description: The owner's group and version.
                              type: string
                            blockOwnerDeletion:
                              description: Whether a foreground deletion of the owner
                                waits for the object.
                              type: boolean
                            controller:
                              description: Whether this is the one owner that manages
                                the object.
                              type: boolean
                            kind:
                              description: The owner's kind.
                              type: string
                            name:
                              description: The owner's name.
                              type: string
                            uid:
                              description: The owner's UID.
                              type: string
                          required:
                          - apiVersion
                          - kind
                          - name
                          - uid
                          type: object
                          x-kubernetes-map-type: atomic
                        type: array
                        x-kubernetes-list-map-keys:
                        - uid
                        x-kubernetes-list-type: map
                    type: object
                  spec:
                    description: The spec of each new Machine.
                    properties:
                      authoritativeAPI:
                        default: MachineAPI
                        description: Which API should be in charge. A change takes
                          effect when status.authoritativeAPI follows it.
                        enum:
                        - MachineAPI
                        - ClusterAPI
                        type: string
                      lifecycleHooks:
                        description: Holds that other controllers place on the Machine's
                          deletion.
                        properties:
                          preDrain:
                            description: While any of these remains, the Node is not
                              drained.
                            items:
                              description: LifecycleHook is one hold on a deletion.
                              properties:
                                name:
                                  description: 'What the hook is for, with an optional
                                    DNS prefix: example.com/BackUpDisks.'
                                  maxLength: 256
                                  minLength: 3
                                  pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                                  type: string
                                owner:
                                  description: Who will remove the hook, and so whom
                                    to ask when it stays.
                                  maxLength: 512
                                  minLength: 3
                                  type: string
                              required:
                              - name
                              - owner
                              type: object
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                          preTerminate:
                            description: While any of these remains, the instance
                              is not ended.
                            items:
                              description: LifecycleHook is one hold on a deletion.
                              properties:
                                name:
                                  description: 'What the hook is for, with an optional
                                    DNS prefix: example.com/BackUpDisks.'
                                  maxLength: 256
                                  minLength: 3
                                  pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                                  type: string
                                owner:
                                  description: Who will remove the hook, and so whom
                                    to ask when it stays.
                                  maxLength: 512
                                  minLength: 3
                                  type: string
                              required:
                              - name
                              - owner
                              type: object
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                        type: object
                      metadata:
                        description: Labels and annotations to put on the Node.
                        properties:
                          annotations:
                            additionalProperties:
                              type: string
                            description: Annotations to pass on.
                            type: object
                          generateName:
                            description: Stored, and not passed on.
                            type: string
                          labels:
                            additionalProperties:
                              type: string
                            description: Labels to pass on.
                            type: object
                          name:
                            description: Stored, and not passed on.
                            type: string
                          namespace:
                            description: Stored, and not passed on.
                            type: string
                          ownerReferences:
                            description: Stored, and not passed on.
                            items:
                              description: Owner is an object that another depends
                                on.
                              properties:
                                apiVersion:
                                  description: The owner's group and version.
                                  type: string
                                blockOwnerDeletion:
                                  description: Whether a foreground deletion of the
                                    owner waits for the object.
                                  type: boolean
                                controller:
                                  description: Whether this is the one owner that
                                    manages the object.
                                  type: boolean
                                kind:
                                  description: The owner's kind.
                                  type: string
                                name:
                                  description: The owner's name.
                                  type: string
                                uid:
                                  description: The owner's UID.
                                  type: string
                              required:
                              - apiVersion
                              - kind
                              - name
                              - uid
                              type: object
                              x-kubernetes-map-type: atomic
                            type: array
                            x-kubernetes-list-map-keys:
                            - uid
                            x-kubernetes-list-type: map
                        type: object
                      providerID:
                        description: The instance's ID as its Node reports it. It
                          is filled in after the launch.
                        type: string
                      providerSpec:
                        description: The cloud's part of the spec.
                        properties:
                          value:
                            description: An AWSMachineProviderConfig, AzureMachineProviderSpec
                              or GCPMachineProviderSpec.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                      taints:
                        description: Taints to put on the Node, beside any that it
                          has from elsewhere.
                        items:
                          description: Taint keeps pods that do not tolerate it off
                            the Node.
                          properties:
                            effect:
                              description: NoSchedule, PreferNoSchedule or NoExecute.
                              type: string
                            key:
                              description: The key that a toleration names.
                              type: string
                            timeAdded:
                              description: When the taint was put on.
                              format: date-time
                              type: string
                            value:
                              description: The value that a toleration may also require.
                              type: string
                          required:
                          - effect
                          - key
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                    type: object
                type: object
            type: object
          status:
            description: How many there are.
            properties:
              authoritativeAPI:
                description: Which API is in charge now. Muster acts only under MachineAPI;
                  under Migrating, neither API does.
                enum:
                - MachineAPI
                - ClusterAPI
                - Migrating
                type: string
                x-kubernetes-validations:
                - message: authority changes hands only by way of Migrating
                  rule: self == 'Migrating' || self == oldSelf || oldSelf == 'Migrating'
              availableReplicas:
                description: How many have had a ready Node for minReadySeconds.
                format: int32
                type: integer
              conditions:
                description: What holds for the set, and what it is waiting for.
                items:
                  description: Condition is one fact about an object.
                  properties:
                    lastTransitionTime:
                      description: Since when the status has been what it is.
                      format: date-time
                      type: string
                    message:
                      description: Why, in full.
                      type: string
                    reason:
                      description: Why, in one CamelCase word.
                      type: string
                    severity:
                      description: 'How much a False status matters: Error, Warning
                        or Info.'
                      type: string
                    status:
                      description: 'Whether it holds: True, False or Unknown.'
                      type: string
                    type:
                      description: Which fact this is.
                      type: string
                  required:
                  - lastTransitionTime
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              errorMessage:
                description: That cause in full.
                type: string
              errorReason:
                description: A one-word cause of a failure that only an edit can mend.
                type: string
              fullyLabeledReplicas:
                description: How many of them carry all of the template's labels.
                format: int32
                type: integer
              labelSelector:
                description: The selector as text, for the scale subresource.
                maxLength: 4096
                minLength: 1
                type: string
              observedGeneration:
                description: The generation that these counts were taken for.
                format: int64
                type: integer
              readyReplicas:
                description: How many have a ready Node.
                format: int32
                type: integer
              replicas:
                description: How many Machines the set has.
                format: int32
                type: integer
              synchronizedAPI:
                description: Which API's object was last copied to its counterpart
                  in the other API.
                enum:
                - MachineAPI
                - ClusterAPI
                type: string
              synchronizedGeneration:
                description: The generation that object had when it was copied.
                format: int64
                minimum: 0
                type: integer
            type: object
            x-kubernetes-validations:
            - fieldPath: .synchronizedGeneration
              message: synchronizedGeneration can go down only as a migration ends
              reason: FieldValueInvalid
              rule: '!has(oldSelf.synchronizedGeneration) || (has(self.synchronizedGeneration)
                && self.synchronizedGeneration >= oldSelf.synchronizedGeneration)
                || (oldSelf.authoritativeAPI == ''Migrating'' && self.authoritativeAPI
                != ''Migrating'')'
            - message: authoritativeAPI cannot be unset
              rule: has(self.authoritativeAPI) || !has(oldSelf.authoritativeAPI)
        type: object
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.labelSelector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
