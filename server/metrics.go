package server

import (
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"prism/chat"
)

// metrics are sums over all clients. None is labelled by anything that a request says.
type metrics struct {
	handler  http.Handler
	requests *prometheus.CounterVec

	prompt, cached, completion prometheus.Counter
	drafted, accepted          prometheus.Counter
	queued, prefill, decode    prometheus.Histogram
}

func newMetrics(q *queue) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector())
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(prometheus.WrapRegistererWithPrefix("prism_", registry))
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	seconds := func(name, help string) prometheus.Histogram {
		buckets := prometheus.ExponentialBuckets(0.01, 3, 12) // up to half an hour
		return factory.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets})
	}
	gauge := func(name, help string, read func() int) {
		value := func() float64 { return float64(read()) }
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value)
	}

	gauge("requests_running", "Replies being generated.", func() int { return len(q.running) })
	gauge("requests_waiting", "Requests admitted and not generating.", func() int {
		return max(len(q.admitted)-len(q.running), 0) // The two are not read at one moment.
	})
	requests := prometheus.CounterOpts{Name: "requests_total", Help: "Requests answered."}
	return &metrics{
		handler:    promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		requests:   factory.NewCounterVec(requests, []string{"route", "status"}),
		prompt:     counter("prompt_tokens_total", "Prompt tokens of finished replies."),
		cached:     counter("cached_tokens_total", "Prompt tokens that did not need reading again."),
		completion: counter("completion_tokens_total", "Generated tokens of finished replies."),
		drafted:    counter("drafted_tokens_total", "Tokens that were computed on speculation."),
		accepted:   counter("accepted_tokens_total", "Drafted tokens that turned out right."),
		queued:     seconds("queue_seconds", "Time spent waiting for a place."),
		prefill:    seconds("prefill_seconds", "Time from getting a place to the first token."),
		decode:     seconds("decode_seconds", "Time from the first token to the last."),
	}
}

func (m *metrics) serve(x *exchange) error {
	m.handler.ServeHTTP(x.response, x.request)
	return nil
}

func (m *metrics) countRequest(route string, status int) {
	m.requests.WithLabelValues(route, strconv.Itoa(status)).Inc()
}

func (m *metrics) countReply(u chat.Usage) {
	m.prompt.Add(float64(u.PromptTokens))
	m.cached.Add(float64(u.CachedTokens))
	m.completion.Add(float64(u.CompletionTokens))
	m.drafted.Add(float64(u.DraftedTokens))
	m.accepted.Add(float64(u.AcceptedTokens))
	m.prefill.Observe(u.Prefill.Seconds())
	m.decode.Observe(u.Decode.Seconds())
}
