package conditions

import corev1 "k8s.io/api/core/v1"

// RebalanceRecommended is the Node condition for a cloud's warning that a spot
// instance is at risk. It comes before any notice of termination, which may never
// follow, so only a MachineSetPolicy that asks for it acts on it.
const RebalanceRecommended corev1.NodeConditionType = "RebalanceRecommended"

// NodeTerminating is True on a Node whose cloud has given notice that it will take the instance back.
const NodeTerminating corev1.NodeConditionType = "Terminating"
