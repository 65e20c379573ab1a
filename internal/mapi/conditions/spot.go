package conditions

import corev1 "k8s.io/api/core/v1"

// RebalanceRecommended is the Node condition for a cloud's warning that a spot
// instance is at risk. The warning comes before any notice of termination, and a notice may
// never follow. So Muster acts on the warning only if a MachineSetPolicy asks for that.
const RebalanceRecommended corev1.NodeConditionType = "RebalanceRecommended"

// NodeTerminating is True on a Node whose cloud has given notice that it will take the instance back.
const NodeTerminating corev1.NodeConditionType = "Terminating"
