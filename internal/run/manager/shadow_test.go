package manager

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"

	eventscontroller "github.com/muster/muster/internal/events/controller"
)

func TestAShadowRefusesTheFlagsThatNeedWrites(t *testing.T) {
	for _, c := range []struct{ flags, queue, want string }{
		{flags: "--shadow"},
		{flags: "--shadow --leader-elect=false --webhook-port=0 --cluster-api=false"},
		{flags: "--shadow --leader-elect", want: "cannot go with --leader-elect"},
		{flags: "--shadow --webhook-port=9443", want: "cannot go with --webhook-port"},
		{flags: "--shadow --webhook-host=127.0.0.1", want: "need --webhook-port"},
		{flags: "--shadow --cluster-api", want: "cannot go with --cluster-api"},
		{flags: "--shadow", queue: "address", want: "cannot go with --aws-event-queue"},
		{flags: "--shadow --brake-burst=0", want: "--brake-burst must be"},
		{flags: "--shadow-grace=1s", want: "needs --shadow"},
	} {
		o := Options{Config: &rest.Config{}}
		o.Events.queues = []*queueFlag{{Queue: eventscontroller.Queue{Provider: "aws", Address: c.queue}}}
		flags := pflag.NewFlagSet("run", pflag.ContinueOnError)
		o.AddFlags(flags)
		if err := flags.Parse(strings.Fields(c.flags)); err != nil {
			t.Fatal(err)
		}
		err := o.configureShadow()
		if (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s gave %v, want %q", c.flags, err, c.want)
		}
		if err == nil && (o.Election.Enabled || o.Config.WrapTransport == nil) {
			t.Errorf("with %s, the shadow could still write", c.flags)
		}
	}
}
