package aws

import (
	"crypto/sha256"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster/muster/internal/sandbox/cloudsim"
	"github.com/muster/muster/internal/sandbox/cloudsim/ec2sim"
	"github.com/muster/muster/test/conformance"
)

func TestTheFilterTakesOutOnlyWholeKnownInstances(t *testing.T) {
	const known = "<item><instanceId>i-1</instanceId><tagSet><item><key>a</key></item><item/></tagSet></item>"
	const other = "<item><instanceId>i-2</instanceId></item>"
	set := func(items string) string { return "<item><instancesSet>" + items + "</instancesSet></item>" }
	for page, want := range map[string]string{
		set(known+other+known) + set(known) + "<nextToken>t</nextToken>": set(other) + set("") +
			"<nextToken>t</nextToken>",
		set("\n  " + other + "\n  " + known + "\n"): set(other + "\n"),
		// The rest go through as they came.
		"<groupSet>" + known + "</groupSet>":                   "",
		"<instancesSet>" + known[:len(known)-3]:                "",
		set(known) + "<!-- </item> -->":                        "",
		set(`<item><x><item a="b"></item></x></item>` + known): "",
	} {
		if want == "" {
			want = page
		}
		s := &unchangedFilter{known: func(f fingerprint) bool { return f == sha256.Sum256([]byte(known)) },
			changed: map[string]fingerprint{}}
		if got := string(s.removeKnown([]byte(page))); got != want {
			t.Errorf("%s\nbecame %s\n  want %s", page, got, want)
		}
	}
}

func TestAListAfterAnyChangeEqualsAFirstList(t *testing.T) {
	r := newRig(t, "")
	instances := r.bootBatch(r.batchOf(5))
	for n, change := range []func(){
		func() {},
		func() { must(t, r.Model.Stop(instances[0].ID, cloudsim.ByAPI)) },
		func() { must(t, r.Model.Terminate(instances[1].ID, cloudsim.ByAPI)) },
		func() { must(t, r.Model.Tag(instances[2].ID, map[string]string{"note": "</item><item>"})) },
		func() {
			must(t, r.Model.Tag(instances[3].ID, map[string]string{clusterTagPrefix + conformance.ClusterID: shared}))
		},
		func() { r.boot() },
		func() {
			ec2sim.SetDomainName(r.Model, cloudsim.DefaultAccount, "us-east-1", "corp.example")
			r.Advance(domainTTL)
		},
	} {
		change()
		r.Advance(conformance.Step)
		filtered, err := r.list()
		must(t, err)
		warm := r.account
		r.restart()
		whole, err := r.list()
		must(t, err)
		r.account = warm
		if diff := cmp.Diff(whole, filtered); diff != "" {
			t.Errorf("after change %d (-first list +later list):\n%s", n, diff)
		}
	}
}
