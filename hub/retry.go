package hub

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"regexp"
	"strconv"
	"time"
)

const (
	// maxFailures is how many attempts in a row may get no further.
	maxFailures = 5
	// maxWait is well above the hub's window for rate limits, five minutes.
	maxWait = 30 * time.Minute
)

// firstPause doubles after each failure. It is a variable so that tests can shorten it.
var firstPause = 500 * time.Millisecond

// A temporary error is one that another attempt may not meet.
type temporary struct{ error }

func (t temporary) Unwrap() error { return t.error }

func isTemporary(err error) bool { return errors.As(err, new(temporary)) }

// A rateLimit is a server's request to come back later.
type rateLimit struct {
	error
	wait time.Duration // 0 if the server did not say
}

func isRateLimit(err error) bool { return errors.As(err, new(rateLimit)) }

// classify marks the refusals that are worth another attempt.
func classify(refused *statusError, header http.Header) error {
	tooMany := refused.status == http.StatusTooManyRequests
	if !tooMany && refused.status < http.StatusInternalServerError {
		return refused
	}
	wait := retryAfter(header)
	if reset, ok := quotaReset(header); ok && tooMany {
		wait = reset
	}
	if wait > maxWait {
		return fmt.Errorf("%w, and asks to wait %v; try again then", refused, wait.Round(time.Second))
	}
	err := fmt.Errorf("%w; try again later", refused)
	if tooMany || wait > 0 {
		return temporary{rateLimit{error: err, wait: wait}}
	}
	return temporary{err}
}

// exhaustedQuota matches an item of the RateLimit header with no requests left, such as "api";r=0;t=55.
var exhaustedQuota = regexp.MustCompile(`;\s*r\s*=\s*0\s*;\s*t\s*=\s*(\d+)`)

// quotaReset returns the time until the last of the exhausted quotas is refilled.
func quotaReset(header http.Header) (wait time.Duration, ok bool) {
	for _, value := range header.Values("RateLimit") {
		for _, match := range exhaustedQuota.FindAllStringSubmatch(value, -1) {
			wait = max(wait, parseSeconds(match[1]))
			ok = true
		}
	}
	return wait, ok
}

// retryAfter reads a number of seconds or a date.
func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	until, err := http.ParseTime(value)
	if err != nil {
		return parseSeconds(value)
	}
	now, err := http.ParseTime(header.Get("Date")) // The server's clock may differ from ours.
	if err != nil {
		now = time.Now()
	}
	return max(until.Sub(now), 0)
}

// parseSeconds gives 0 for anything but digits, and caps numbers that would overflow.
func parseSeconds(text string) time.Duration {
	seconds, _ := strconv.ParseUint(text, 10, 32)
	return time.Duration(seconds) * time.Second
}

// retry runs attempt until it succeeds, fails with an error that is not retriable, or has failed maxFailures
// times without getting further. The pauses lie between attempts, so no attempt's timeout counts them.
func (c *client) retry(
	ctx context.Context, retriable func(error) bool, attempt func() (gotFurther bool, err error),
) error {
	failures := 0
	for {
		gotFurther, err := attempt()
		if err != nil && ctx.Err() != nil {
			return ctx.Err()
		}
		if gotFurther {
			failures = 0
		}
		failures++
		if !retriable(err) || failures == maxFailures {
			return err
		}
		pause := firstPause << (failures - 1)
		var limit rateLimit
		if errors.As(err, &limit) {
			err = c.waitVisibly(ctx, limit.wait+pause) // The pause covers the server's rounding.
		} else {
			err = sleep(ctx, pause)
		}
		if err != nil {
			return err
		}
	}
}

func (c *client) waitVisibly(ctx context.Context, wait time.Duration) error {
	const tick = 250 * time.Millisecond
	progress := Progress{Action: RateLimited, Name: c.endpoint.Host, Total: int64(math.Ceil(wait.Seconds()))}
	c.Notice(fmt.Sprintf("%s is limiting requests; trying again in %d s", progress.Name, progress.Total))
	end := time.Now().Add(wait)
	for left := wait; left > 0; left = time.Until(end) {
		progress.Done = int64((wait - left).Seconds())
		c.Progress(progress)
		if err := sleep(ctx, min(left, tick)); err != nil {
			return err
		}
	}
	progress.Done = progress.Total
	c.Progress(progress)
	return nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
