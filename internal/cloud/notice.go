package cloud

import "context"

// A Notifier is a Provider whose interruptible instances can learn from their metadata service
// that the cloud is about to take them back.
type Notifier interface {
	// NoticeSources is called on the instance itself. node is the name of its Node.
	NoticeSources(service Metadata, node string) NoticeSources
}

// NoticeSources are the ways in which an instance can ask whether it is about to be interrupted.
type NoticeSources struct {
	// Termination asks whether the instance is being taken back.
	Termination NoticeSource
	// Rebalance asks whether the instance is at risk. It is nil on a cloud without such a warning.
	Rebalance NoticeSource
}

// A NoticeSource asks the metadata service once. It returns the notice in words, or "" if there is
// none. A reply that is not understood must not count as a notice, because a notice gets the Machine
// deleted. A NoticeSource is not safe for concurrent use.
type NoticeSource func(context.Context) (string, error)
