// Package browsertest drives headless Chromium for the console's tests.
package browsertest

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/muster/muster/test/testenv"
)

// timeout bounds every step. It is long, for the sake of a loaded machine.
const timeout = time.Minute

// A Browser is one Chromium, with a fresh profile, that can reach only loopback.
type Browser struct{ ctx context.Context }

// Start runs a browser until the test ends.
func Start(t testing.TB) Browser {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testenv.Program(t, "chromium")), chromedp.DisableGPU, chromedp.NoFirstRun,
		// Chromium refuses to run as root with its sandbox on.
		chromedp.Flag("no-sandbox", os.Getuid() == 0),
		chromedp.Flag("disable-background-networking", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-sync", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)
	// Without a UserDataDir, the allocator makes a profile and removes it.
	allocator, stopAllocator := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stopAllocator)
	ctx, stop := chromedp.NewContext(allocator)
	t.Cleanup(stop)
	if err := chromedp.Do(ctx); err != nil {
		t.Fatalf("start Chromium: %v", err)
	}
	return Browser{ctx}
}

// A Page is a tab. Its methods fail the test on an error.
type Page struct {
	t   testing.TB
	ctx context.Context
}

// Open loads an address in a new tab. The test fails if the page ever throws, or
// breaks its content security policy.
func (b Browser) Open(t testing.TB, url string) Page {
	t.Helper()
	ctx, closeTab := chromedp.NewContext(b.ctx)
	messages, done := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(done)
		for m, err := range messages {
			if err == nil && (m.IsException() || m.Source == "security") {
				t.Errorf("the page reports: %s", m)
			}
		}
	}()
	t.Cleanup(func() {
		closeTab()
		<-done
	})
	p := Page{t, ctx}
	p.Do(chromedp.EmulateViewport(1440, 900), chromedp.Navigate(url))
	return p
}

// Do runs actions in order.
func (p Page) Do(actions ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	Run(p, chromedp.Steps(actions...))
}

// Run runs an action, and returns its result.
func Run[T any](p Page, action chromedp.Action[T]) T {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, timeout)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		p.t.Fatal(err)
	}
	return result
}

// Eval returns the value of a JavaScript expression, as text.
func (p Page) Eval(expression string) string {
	p.t.Helper()
	return Run(p, chromedp.Evaluate[string]("String("+expression+")"))
}

// Await waits until a JavaScript expression is true.
func (p Page) Await(expression string) {
	p.t.Helper()
	for deadline := time.Now().Add(timeout); p.Eval(
		"Boolean("+expression+")") != "true"; time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("%s never came true. The page reads:\n%s", expression, p.Eval("document.body.innerText"))
		}
	}
}

// AwaitText waits until the first element that a selector finds shows each text.
func (p Page) AwaitText(selector string, texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		p.Await(fmt.Sprintf("%s?.innerText.includes(%q)", Query(selector), text))
	}
}

// Click waits for an element, and clicks it with the mouse.
func (p Page) Click(selector string) {
	p.t.Helper()
	p.Await(Query(selector))
	p.Do(chromedp.Click(chromedp.CSS(selector)))
}

// Type presses keys. As on a keyboard, and unlike with chromedp.KeyEvent, a key
// whose press the page cancels types nothing.
func (p Page) Type(keys string) {
	p.t.Helper()
	for _, key := range keys {
		events := kb.Encode(key)
		down, up := events[0], events[len(events)-1]
		down.Text = events[1].Text
		for _, event := range []*input.DispatchKeyEventParams{down, up} {
			if _, err := chromedp.Call(p.ctx, input.DispatchKeyEvent, *event); err != nil {
				p.t.Fatal(err)
			}
		}
	}
}

// Query returns the expression for the first element that a selector finds.
func Query(selector string) string { return "document.querySelector(" + strconv.Quote(selector) + ")" }
