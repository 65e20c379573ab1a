package controller

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster/muster/internal/cloud"
	"github.com/muster/muster/internal/machine/batch"
	"github.com/muster/muster/internal/machine/launchrecord"
	"github.com/muster/muster/internal/machine/rules"
	"github.com/muster/muster/internal/mapi"
)

// resolve makes the choices for a launch. Its outcome is the launch to record, which is either the
// Machine's alone or its place in a batch.
func (r *Reconciler) resolve(ctx context.Context, c rules.Call, finish func(rules.Outcome)) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request, account, err := r.prepare(ctx, c)
	if err == nil {
		request.Choices, err = account.Resolve(ctx, c.Machine)
	}
	alone := launchrecord.Launch{Token: request.Token, Count: 1, Choices: request.Choices}
	if err == nil {
		alone.Digest, err = launchrecord.Digest(request)
	}
	if err != nil || c.MaxBatch < 2 {
		finish(rules.Outcome{Launch: alone, Err: cloud.Classify(err)})
		return
	}
	shared, _ := launchrecord.Digest(request.Anonymous()) // the whole request has just been encoded
	r.batches.Place(batch.Candidate{
		Account: c.Account, Alone: alone, Digest: shared, Max: c.MaxBatch,
		Placed: func(l launchrecord.Launch) { finish(rules.Outcome{Launch: l}) },
	})
}

// launch sends exactly what the launch record describes, within the send window, or sends nothing.
func (r *Reconciler) launch(ctx context.Context, c rules.Call, finish func(rules.Outcome)) {
	answer := func(i cloud.Instance, err error) { finish(rules.Outcome{Instance: i, Err: cloud.Classify(err)}) }
	ctx, cancel := context.WithTimeout(ctx, c.SendBy.Sub(r.Scheduler.Now()))
	defer cancel()
	switch request, account, err := r.rebuild(ctx, c); {
	case err != nil:
		r.batches.Withdraw(c.Launch)
		answer(cloud.Instance{}, err)
	case c.Launch.Shared():
		r.batches.Authorise(ctx,
			batch.Member{Launch: c.Launch, SendBy: c.SendBy, Request: request, Account: account, Answered: answer})
	default:
		//plant:send-launch
		answer(account.Launch(ctx, request))
	}
}

// rebuild returns the request that a launch record describes, if it may still be sent.
func (r *Reconciler) rebuild(ctx context.Context, c rules.Call) (cloud.Request, cloud.Account, error) {
	request, account, err := r.prepare(ctx, c)
	switch {
	case err != nil:
	case !c.Launch.Describes(request):
		err = cloud.Errorf(cloud.Blocked, "the spec or user data changed after the launch was decided")
	//plant:send-window
	case !r.Scheduler.Now().Before(c.SendBy):
		err = cloud.Errorf(cloud.Blocked, "the launch could not be sent in time")
	}
	return request, account, err
}

// prepare reads what a launch needs from Secrets. Nothing reaches the cloud, so
// none of its errors leaves an outcome unknown.
func (r *Reconciler) prepare(ctx context.Context, c rules.Call) (cloud.Request, cloud.Account, error) {
	request := cloud.Request{Machine: c.Machine, Token: c.Launch.Token, Choices: c.Launch.Choices}
	if c.UserDataSecret != "" {
		ref := cloud.SecretRef{Namespace: c.Machine.Namespace, Name: c.UserDataSecret}
		data, err := r.API.Secret(ctx, ref)
		userData, ok := data[mapi.UserDataKey]
		switch {
		case apierrors.IsNotFound(err):
			return request, nil, cloud.Errorf(rules.SecretUnavailable, "user-data Secret %s does not exist", ref)
		case err != nil:
			return request, nil, cloud.Errorf(rules.SecretUnavailable, "cannot read user-data Secret %s: %v", ref, err)
		case !ok:
			err = cloud.Errorf(rules.SecretUnavailable, "user-data Secret %s has no key %s", ref, mapi.UserDataKey)
			return request, nil, err
		}
		request.UserData = userData
	}
	account, err := r.connect(ctx, c)
	return request, account, err
}
