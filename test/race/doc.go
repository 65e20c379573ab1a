// Package race runs all of muster run inside the test process, so that the race
// detector sees it. A provider in memory replaces the clouds, which keeps
// their SDKs out of the race build; the API server is real.
package race
