package aws

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/sts"
	ststypes "github.com/aws/aws-sdk-go-v2/service/sts/types"
	"github.com/aws/smithy-go/middleware"

	"github.com/muster/muster/internal/cloud"
)

// requireSession turns a reply of STS that lacks part of a session into an error. The
// SDK would dereference the part in a goroutine of its own, out of cloud.Guard's reach.
func requireSession(stack *middleware.Stack) error {
	check := func(ctx context.Context, in middleware.InitializeInput,
		next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
		out, metadata, err := next.HandleInitialize(ctx, in)
		whole := true
		switch reply := out.Result.(type) {
		case *sts.AssumeRoleOutput:
			whole = wholeSession(value(value(reply).Credentials))
		case *sts.AssumeRoleWithWebIdentityOutput:
			whole = wholeSession(value(value(reply).Credentials))
		}
		if err == nil && !whole {
			err = cloud.Errorf(cloud.Unauthorised, "STS answered without a whole session")
		}
		return out, metadata, err
	}
	return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("RequireSession", check), middleware.Before)
}

func wholeSession(c ststypes.Credentials) bool {
	return c.AccessKeyId != nil && c.SecretAccessKey != nil && c.SessionToken != nil && c.Expiration != nil
}
