package launchrecord

import (
	"regexp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cloud"
)

// formatOne has every field of the first format. It must never be edited:
// Machines in the field carry its like.
const formatOne = `{"v":1,"machine":{"namespace":"ns","name":"a","uid":"u"},"stage":"born",` +
	`"account":{"provider":"aws","scope":"us-east-1","credentials":{"namespace":"ns","name":"creds"}},` +
	`"cluster":"c","place":"p","number":2,` +
	`"launch":{"token":"t","count":3,"position":1,"choices":{"image":"ami-1"},"digest":"d","sends":2},` +
	`"refusal":{"class":"InsufficientCapacity","message":"none left"},` +
	`"instance":{"id":"i-1","providerID":"aws:///z/i-1","place":"p","end":"accepted"},` +
	`"duplicates":[{"id":"i-2","end":"terminated"}],"sideResources":true,"adopted":true,` +
	`"memberships":["network/api"],"addresses":["10.0.0.4"],"drainStarted":"2026-01-02T03:04:05Z"}`

func TestFormatOneOpensWhole(t *testing.T) {
	i, err := Decode(formatOne)
	if err != nil || i.Encode() != formatOne {
		t.Errorf("got %s, %v", i.Encode(), err)
	}
}

func TestUnreadableRecordsNameTheCause(t *testing.T) {
	for value, want := range map[string]string{
		``:                         "not a launch record",
		`{"v":2,"stage":"born"}`:   "format 2",
		`{"v":1,"stage":"unsure"}`: `stage "unsure"`,
	} {
		if _, err := Decode(value); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Decode(%q) = %v, want %q", value, err, want)
		}
	}
}

func TestOnlyEarlierTokensOfTheSameMachineAreClosed(t *testing.T) {
	i := Record{Machine: Identity{UID: "u"}, Number: 3, Launch: Launch{Token: Token("u", 3)}}
	for token, want := range map[string]bool{
		Token("u", 1): true, Token("u", 2): true, Token("u", 3): false, Token("u", 4): false, Token("other", 1): false,
		"": false,
	} {
		if i.IsClosedToken(token) != want {
			t.Errorf("IsClosedToken(%q) = %t", token, !want)
		}
	}
	if uuid := regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`); !uuid.MatchString(i.Launch.Token) {
		t.Errorf("%s is not a UUID", i.Launch.Token)
	}
}

func TestDigestCoversWhatALaunchIsBuiltFrom(t *testing.T) {
	seen := map[string]bool{}
	for n, r := range []cloud.Request{
		{}, {Token: "t"}, {UserData: []byte("u")}, {Choices: []byte(`1`)},
		{Machine: cloud.Machine{ProviderSpec: []byte(`{}`)}},
		{Machine: cloud.Machine{Platform: cloud.Platform{InfrastructureName: "c"}}},
	} {
		digest, err := Digest(r)
		if err != nil || seen[digest] {
			t.Errorf("request %d has digest %q, %v", n, digest, err)
		}
		seen[digest] = true
	}
}

func TestAMachineOwnsOnlyARecordWithItsNamespaceAndName(t *testing.T) {
	for name, c := range map[string]struct {
		namespace, name, value string
		owned                  bool
	}{
		"restored with another UID": {"ns", "a", formatOne, true},
		"copied to another name":    {"ns", "b", formatOne, false},
		"copied to a new namespace": {"other", "a", formatOne, false},
		"unreadable":                {"ns", "a", formatOne[1:], false},
		"missing":                   {"ns", "a", "", false},
	} {
		m := &metav1.ObjectMeta{Namespace: c.namespace, Name: c.name, UID: "new"}
		if c.value != "" {
			m.Annotations = map[string]string{Annotation: c.value}
		}
		if r, owned := OwnedBy(m); owned != c.owned || r.Stage.Stored() != c.owned {
			t.Errorf("a record that is %s gives stage %q, %t", name, r.Stage, owned)
		}
	}
}
