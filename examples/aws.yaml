# Two workers on AWS. The sandbox launches this unchanged. For a real cluster, replace the
# cluster ID "sandbox", the image and the region. docs/reference/aws.md describes every field.
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: worker-aws
  namespace: openshift-machine-api
  labels:
    machine.openshift.io/cluster-api-cluster: sandbox
spec:
  replicas: 2
  selector:
    matchLabels:
      machine.openshift.io/cluster-api-cluster: sandbox
      machine.openshift.io/cluster-api-machineset: worker-aws
  template:
    metadata:
      labels:
        machine.openshift.io/cluster-api-cluster: sandbox
        machine.openshift.io/cluster-api-machine-role: worker
        machine.openshift.io/cluster-api-machine-type: worker
        machine.openshift.io/cluster-api-machineset: worker-aws
    spec:
      metadata:
        labels:
          node-role.kubernetes.io/worker: ""
      providerSpec:
        value:
          apiVersion: machine.openshift.io/v1beta1
          kind: AWSMachineProviderConfig
          ami:
            id: ami-0123456789abcdef0
          instanceType: m6i.xlarge
          placement:
            region: us-east-1
            availabilityZone: us-east-1a
          subnet:
            filters:
            - name: tag:Name
              values: [sandbox-private-us-east-1a]
          securityGroups:
          - filters:
            - name: tag:Name
              values: [sandbox-worker-sg]
          iamInstanceProfile:
            id: sandbox-worker-profile
          blockDevices:
          - ebs:
              encrypted: true
              volumeSize: 120
              volumeType: gp3
          metadataServiceOptions:
            authentication: Required
          tags:
          - name: team
            value: platform
          credentialsSecret:
            name: aws-cloud-credentials
          userDataSecret:
            name: worker-user-data
