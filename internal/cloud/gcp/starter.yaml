apiVersion: machine.openshift.io/v1beta1
kind: GCPMachineProviderSpec
machineType: n2-standard-4
projectID: <REPLACE_PROJECT_ID>
region: <REPLACE_REGION> # such as us-central1
zone: <REPLACE_ZONE> # such as us-central1-a
disks:
- boot: true
  # An image that can run the user data, such as projects/PROJECT/global/images/NAME.
  image: <REPLACE_IMAGE>
  sizeGb: 128
  type: pd-balanced
  autoDelete: true # without this, the disk outlives its Machine
networkInterfaces:
- network: <REPLACE_NETWORK> # a name
  subnetwork: <REPLACE_SUBNET> # a name
tags:
- <REPLACE_NETWORK_TAG> # the tag by which your firewall rules select workers
serviceAccounts:
# The instances run as this account.
- email: <REPLACE_SERVICE_ACCOUNT> # such as worker@PROJECT.iam.gserviceaccount.com
  scopes:
  - https://www.googleapis.com/auth/cloud-platform
# For spot instances:
# provisioningModel: Spot
credentialsSecret:
  # A Secret in this namespace, with the key service_account.json.
  name: gcp-cloud-credentials
