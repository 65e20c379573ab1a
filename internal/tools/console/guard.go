package console

import (
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// contentSecurityPolicy allows the page's own files and nothing else. Trusted Types make the browser itself
// refuse to parse any string as HTML.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; " +
	"trusted-types 'none'"

// guard keeps other web sites out. It checks the Host header against DNS rebinding, and the origin against
// forged requests.
func (c *Console) guard(next http.Handler) http.Handler {
	origins := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range map[string]string{
			"Content-Security-Policy":      contentSecurityPolicy,
			"Cache-Control":                "no-store",
			"Cross-Origin-Opener-Policy":   "same-origin",
			"Cross-Origin-Resource-Policy": "same-origin",
			"Referrer-Policy":              "same-origin",
			"X-Content-Type-Options":       "nosniff",
		} {
			w.Header().Set(name, value)
		}
		switch {
		case !c.answersTo(r.Host):
			fail(w, refuse(http.StatusForbidden,
				"the console does not answer to this host name; open the address that it printed"))
		case origins.Check(r) != nil:
			fail(w, refuse(http.StatusForbidden, "the request comes from another site"))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// answersTo reports whether a Host header names this console. It ignores the port, which a tunnel changes.
func (c *Console) answersTo(hostport string) bool {
	host := (&url.URL{Host: hostport}).Hostname()
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.IsLoopback() || !c.Loopback()
	}
	is := func(name string) bool { return name != "" && strings.EqualFold(name, host) }
	return is("localhost") || slices.ContainsFunc(c.Hosts, is)
}

// requireToken takes the token from a header. A cookie would not do, because browsers also send a cookie to
// every other port of the host.
func (c *Console) requireToken(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+c.token)) != 1 {
			fail(w, refuse(http.StatusUnauthorized,
				"the request lacks this run's token; open the address that the console printed"))
			return
		}
		next.ServeHTTP(w, r)
	})
}
