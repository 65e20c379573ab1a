//go:build !linux

package realnodes

import "testing"

func TestRealNodes(t *testing.T) { t.Skip("the hosts need Linux") }
