package cloud

// Spec is what the core needs from a providerSpec.
type Spec struct {
	// Credentials names the Secret. It is zero for the controller's own identity.
	Credentials SecretRef
	// Scope is what one list call covers besides the credentials: the region on
	// AWS, the project on GCP. It may be empty when the credentials imply it.
	Scope string
	// Place is where in the scope an instance is found by name: the resource
	// group on Azure, the zone on GCP. It may be empty when the credentials imply it.
	Place string
	// UserDataSecret names a Secret in the Machine's namespace, or is empty.
	UserDataSecret string

	// SideResources says that a launch creates more than the instance, so that
	// deletion must call Release.
	SideResources bool
	// Memberships names the load balancers, pools and groups to join. The names
	// are stored on the Machine and come back in Leave.
	Memberships []string
	// Tags must stay on the instance; Sync is called when one is missing. It is
	// nil on clouds that tag at creation only.
	Tags map[string]string

	// MaxBatch is how many Machines of this spec one Batcher call can launch for, or zero.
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
