package conditions

// The reasons of a Machine's Ready condition that replace WaitingForNode when a join is
// refused or overdue. They are in the order of the steps of a join.
const (
	NoCertificateRequest = "NoCertificateRequest"
	NodeNameMismatch     = "NodeNameMismatch"
	CertificatePending   = "CertificatePending"
	CertificateDenied    = "CertificateDenied"
	CertificateNotIssued = "CertificateNotIssued"
	NodeNotRegistered    = "NodeNotRegistered"
)

// The reasons of ServingCertificateApproved=False.
const (
	ServingCertificatePending = "ServingCertificatePending"
	ServingCertificateDenied  = "ServingCertificateDenied"
)
