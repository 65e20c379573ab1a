package manager

import "testing"

func TestProfilesAreServedOnLoopbackOnly(t *testing.T) {
	for text, want := range map[string]bool{"127.0.0.1:6060": true, "[::1]:6060": true, "0": true, ":6060": false,
		"0.0.0.0:6060": false, "6060": false} {
		if err := new(loopbackAddress).Set(text); (err == nil) != want {
			t.Errorf("%q: got error %v", text, err)
		}
	}
}
