package loop

// Planned is the result of [CacheThenServer].
type Planned[P any] struct {
	// Plan is the plan to apply: the API server's if Fresh is true, and otherwise the cache's.
	Plan P
	// Cached is the cache's plan.
	Cached P
	// Fresh is true when the cache's plan had work in it, so that the API server was asked.
	Fresh bool
}

// CacheThenServer plans from the cache and, if that plan has work in it, plans again from the API
// server. The cache says when to look, and the server decides.
//
// A cache can lack anything recent, even the previous pass's own writes. The API server has every write,
// including one whose reply was lost, so work is never done twice. Most passes find no work, and cost
// no request.
//
// If fromServer fails, the result still has Cached and Fresh.
func CacheThenServer[P any](
	fromCache func() (P, error), hasWork func(P) bool, fromServer func(cached P) (P, error),
) (Planned[P], error) {
	cached, err := fromCache()
	if err != nil {
		return Planned[P]{}, err
	}
	if !hasWork(cached) {
		return Planned[P]{Plan: cached, Cached: cached}, nil
	}
	plan, err := fromServer(cached)
	return Planned[P]{Plan: plan, Cached: cached, Fresh: true}, err
}
