package cloud

// Spec is what the core needs from a providerSpec.
type Spec struct {
	// Credentials names the credentials Secret. If it is zero, the controller's own identity is used.
	Credentials SecretRef
	// Scope is what one list call covers besides the credentials: the region on
	// AWS, the project on GCP. It may be empty when the credentials imply it.
	Scope string
	// Place is where in the scope an instance is found by name: the resource
	// group on Azure, the zone on GCP. It may be empty when the credentials imply it.
	Place string
	// UserDataSecret names a Secret in the Machine's namespace, or is empty.
	UserDataSecret string

	// SideResources is true if a launch creates more than the instance. Deleting the Machine then
	// calls DeleteSideResources.
	SideResources bool
	// Memberships names the load balancers, pools and groups to join. The names are stored on the
	// Machine, and are later passed to Leave.
	Memberships []string
	// Tags must stay on the instance, and Sync is called when one is missing. Tags is nil on clouds
	// that tag an instance only at its creation.
	Tags map[string]string

	// MaxBatch is the most Machines of this spec that one LaunchBatch call can launch. It is zero if
	// they cannot be launched in batches.
	MaxBatch int

	// Warnings name the fields that are set and have no effect.
	Warnings []string
}

// SecretRef names a Secret.
type SecretRef struct {
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
}

func (r SecretRef) String() string { return r.Namespace + "/" + r.Name }
