package conditions

// The reasons of a Machine's Ready condition that take over from WaitingForNode
// when a join is refused or overdue, in the order of its steps.
const (
	NoCertificateRequest = "NoCertificateRequest"
	CertificatePending   = "CertificatePending"
	CertificateDenied    = "CertificateDenied"
	CertificateNotIssued = "CertificateNotIssued"
	NodeNotRegistered    = "NodeNotRegistered"
)
