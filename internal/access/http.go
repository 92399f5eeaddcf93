package access

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"
)

// Refuser answers a refused request in the terms of the API that it was for.
type Refuser func(w http.ResponseWriter, r *http.Request, status int, reason string)

// HTTP passes on the requests whose token, Host and Origin are in order.
func (g Guard) HTTP(next http.Handler, refuse Refuser) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token, host, origin := presented(r), hostOf(r.Host), r.Header.Get("Origin")
		admitted := g.Admits(token)
		// A page that rebinds its own name to this address cannot have the token.
		// Nor may it have the browser ask the user for it, so Host comes first.
		proven := admitted && g.NeedsToken()
		switch {
		case !proven && !g.goesBy(host):
			refuse(w, r, http.StatusForbidden, fmt.Sprintf("podtape does not go by the name %.255q; if it should, start it with --allow-host", host))
		case origin != "" && !g.isOwn(origin, r.Host):
			refuse(w, r, http.StatusForbidden, fmt.Sprintf("podtape does not answer pages from %.255q", origin))
		case !admitted:
			reason := "the token is wrong"
			if token == "" {
				reason = "this podtape needs a token, as a bearer token or as the password"
			}
			w.Header().Set("WWW-Authenticate", `Basic realm="podtape", charset="UTF-8"`)
			refuse(w, r, http.StatusUnauthorized, reason)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func presented(r *http.Request) string {
	if _, password, basic := r.BasicAuth(); basic {
		return password
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

func hostOf(authority string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: authority}).Hostname()), ".")
}

func parseHosts(names []string) (hosts []string, err error) {
	for _, name := range names {
		host := hostOf(strings.TrimSpace(name))
		if host == "" || strings.ContainsAny(host, "/*@ ") {
			return nil, fmt.Errorf("--allow-host takes a name such as podtape.example.com, not %q", name)
		}
		hosts = append(hosts, host)
	}
	return hosts, nil
}

// goesBy reports whether a name is one that no stranger's DNS server answers for.
func (g Guard) goesBy(host string) bool {
	if _, err := netip.ParseAddr(host); err == nil || host == "" || strings.HasSuffix("."+host, ".localhost") || slices.Contains(g.hosts, host) {
		return true
	}
	if g.certificate != nil && g.certificate.get().Leaf.VerifyHostname(host) == nil {
		return true
	}
	// Only a server that is meant for a network has names on one. A Service's are under no public suffix.
	suffix, public := publicsuffix.PublicSuffix(host)
	return (g.insecure || g.NeedsToken()) && (!strings.Contains(host, ".") || !public && !strings.Contains(suffix, "."))
}

// isOwn allows for a proxy that rewrites Host, if its name was given.
func (g Guard) isOwn(origin, authority string) bool {
	page, err := url.Parse(origin)
	return err == nil && page.Host != "" && (strings.EqualFold(page.Host, authority) || slices.Contains(g.hosts, hostOf(page.Host)))
}
