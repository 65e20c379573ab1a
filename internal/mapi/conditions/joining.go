package conditions

// The reasons of a Machine's Ready condition that replace WaitingForNode when a join is
// refused or overdue. They are in the order of the steps of a join.
const (
	NoCertificateRequest = "NoCertificateRequest"
	CertificatePending   = "CertificatePending"
	CertificateDenied    = "CertificateDenied"
	CertificateNotIssued = "CertificateNotIssued"
	NodeNotRegistered    = "NodeNotRegistered"
)
