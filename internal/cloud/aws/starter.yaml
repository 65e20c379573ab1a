apiVersion: machine.openshift.io/v1beta1
kind: AWSMachineProviderConfig
instanceType: m6i.xlarge
ami:
  # An image in the region, for the instance type's architecture, that can run the user data.
  id: <REPLACE_AMI_ID> # such as ami-0123456789abcdef0
placement:
  region: <REPLACE_REGION> # such as us-east-1
  availabilityZone: <REPLACE_ZONE> # the subnet's zone, such as us-east-1a
subnet:
  id: <REPLACE_SUBNET_ID> # such as subnet-0123456789abcdef0
securityGroups:
# The groups must let the Node and the control plane reach each other.
- id: <REPLACE_SECURITY_GROUP_ID> # such as sg-0123456789abcdef0
iamInstanceProfile:
  id: <REPLACE_INSTANCE_PROFILE> # the profile's name, not its ARN
blockDevices:
# The entry without a deviceName is the root volume.
- ebs:
    volumeSize: 120 # GiB
    volumeType: gp3
    encrypted: true
metadataServiceOptions:
  authentication: Required # IMDSv2 only
# For spot instances:
# spotMarketOptions: {}
credentialsSecret:
  # A Secret in this namespace, with the keys aws_access_key_id and aws_secret_access_key.
  name: aws-cloud-credentials
