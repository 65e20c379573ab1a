# Two workers on Compute Engine. docs/reference/gcp.md describes every field.
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: worker-gcp
  namespace: openshift-machine-api
  labels:
    machine.openshift.io/cluster-api-cluster: sandbox
spec:
  replicas: 2
  selector:
    matchLabels:
      machine.openshift.io/cluster-api-cluster: sandbox
      machine.openshift.io/cluster-api-machineset: worker-gcp
  template:
    metadata:
      labels:
        machine.openshift.io/cluster-api-cluster: sandbox
        machine.openshift.io/cluster-api-machine-role: worker
        machine.openshift.io/cluster-api-machine-type: worker
        machine.openshift.io/cluster-api-machineset: worker-gcp
    spec:
      metadata:
        labels:
          node-role.kubernetes.io/worker: ""
      providerSpec:
        value:
          apiVersion: machine.openshift.io/v1beta1
          kind: GCPMachineProviderSpec
          projectID: sandbox-project
          region: us-central1
          zone: us-central1-a
          machineType: n2-standard-4
          disks:
            - boot: true
              autoDelete: true
              image: projects/rhcos-cloud/global/images/rhcos-418-94-202501221327-0-gcp-x86-64
              sizeGb: 128
              type: pd-ssd
          networkInterfaces:
            - network: sandbox-network
              subnetwork: sandbox-worker-subnet
          serviceAccounts:
            - email: sandbox-w@sandbox-project.iam.gserviceaccount.com
              scopes:
                - https://www.googleapis.com/auth/cloud-platform
          tags:
            - sandbox-worker
          credentialsSecret:
            name: gcp-cloud-credentials
          userDataSecret:
            name: worker-user-data
