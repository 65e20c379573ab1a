package cloud

import "context"

// A Notifier is a Provider whose interruptible instances can learn from their metadata service
// that the cloud is about to take them back.
type Notifier interface {
	// NoticeSources is called on the instance itself. node is the name of its Node.
	NoticeSources(service Metadata, node string) NoticeSources
}

// NoticeSources are the questions that an instance can ask about its own end.
type NoticeSources struct {
	// Termination asks whether the instance is being taken back.
	Termination NoticeSource
	// Rebalance asks whether the instance is at risk. It is nil on a cloud without such a warning.
	Rebalance NoticeSource
}

// A NoticeSource asks a cloud once. It returns the notice in words, or "" if there is none.
// Only a reply that it understands is a notice, because a notice costs the Machine.
// It is not safe for concurrent use.
type NoticeSource func(context.Context) (string, error)
