package cloud

// An AccountKey identifies an account, without the need to ask the cloud whose the credentials are.
type AccountKey struct {
	Provider    string    `json:"provider"`
	Scope       string    `json:"scope,omitempty"`
	Credentials SecretRef `json:"credentials,omitzero"`
}

// Access is what it takes to connect to an account.
type Access struct {
	Scope string
	// Secret is the data of the credentials Secret, or nil when the spec names none. Whoever can write
	// the Secret must not gain the use of the controller's host, so a provider must not let the Secret
	// run a program or read an arbitrary file.
	Secret   map[string][]byte
	Platform Platform
}

// Getenv reads the controller's environment, where custom endpoints are set.
type Getenv func(name string) string
