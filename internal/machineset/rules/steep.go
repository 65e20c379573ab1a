package rules

// A steep increase adds at least steepMachines, and multiplies the set by at least steepFactor.
const steepMachines, steepFactor = 50, 5

// IsSteepIncrease reports whether an increase in replicas is so steep that it may be a typing mistake.
func IsSteepIncrease(have, want int) bool {
	return want-have >= steepMachines && want >= steepFactor*have
}
