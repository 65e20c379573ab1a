package aws

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/sts"
	ststypes "github.com/aws/aws-sdk-go-v2/service/sts/types"
	"github.com/aws/smithy-go/middleware"

	"github.com/muster/muster/internal/cloud"
)

// requireSession returns an error if a reply from STS lacks part of a session. Otherwise the SDK would
// dereference the missing part in a goroutine of its own, where cloud.Guard cannot catch the panic.
func requireSession(stack *middleware.Stack) error {
	check := func(ctx context.Context, in middleware.InitializeInput,
		next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
		out, metadata, err := next.HandleInitialize(ctx, in)
		whole := true
		switch reply := out.Result.(type) {
		case *sts.AssumeRoleOutput:
			whole = completeSession(value(value(reply).Credentials))
		case *sts.AssumeRoleWithWebIdentityOutput:
			whole = completeSession(value(value(reply).Credentials))
		}
		if err == nil && !whole {
			err = cloud.Errorf(cloud.Unauthorised, "STS answered without a whole session")
		}
		return out, metadata, err
	}
	return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("RequireSession", check), middleware.Before)
}

func completeSession(c ststypes.Credentials) bool {
	return c.AccessKeyId != nil && c.SecretAccessKey != nil && c.SessionToken != nil && c.Expiration != nil
}
