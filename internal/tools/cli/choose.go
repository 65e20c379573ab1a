package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// This file reads the arguments of commands that take several objects.

// namesIn reads arguments of the forms NAME..., KIND/NAME... and KIND NAME.... It drops repeated names.
func (r resource[T]) namesIn(args []string) (names []string, _ error) {
	if len(args) > 1 && r.hasAlias(args[0]) {
		args = args[1:]
	}
	for _, arg := range args {
		name, err := r.nameIn([]string{arg})
		if err != nil {
			return nil, fmt.Errorf("%q does not name a %s", arg, r.kind)
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names, nil
}

// getNamed returns the objects that it can get, and an error that covers the others.
func (r resource[T]) getNamed(
	ctx context.Context, c client.WithWatch, namespace string, names []string,
) (found []T, _ error) {
	var failures []error
	for _, name := range names {
		object, err := r.get(ctx, c, client.ObjectKey{Namespace: namespace, Name: name})
		if err == nil {
			found = append(found, object)
		} else if !slices.ContainsFunc(failures, func(old error) bool { return old.Error() == err.Error() }) {
			failures = append(failures, err)
		}
	}
	return found, errors.Join(failures...)
}

// completeMany completes the arguments of a command that takes several names.
func (r resource[T]) completeMany(f *clusterFlags) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		return r.completions(f, args, prefix)
	}
}

// parseSelector reads --selector. It refuses blanks, which would select everything by accident.
func parseSelector(text string) (labels.Selector, error) {
	if text != "" && strings.TrimSpace(text) == "" {
		return nil, errors.New("--selector is blank")
	}
	selector, err := labels.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("--selector: %w", err)
	}
	return selector, nil
}
