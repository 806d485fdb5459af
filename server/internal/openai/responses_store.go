package openai

import (
	"container/list"
	"fmt"
	"net/http"
	"sync"

	"prism/server/internal/wire"
)

// maxStoredBytes bounds the memory of one client's stored responses, and so of one conversation.
const maxStoredBytes = 64 << 20

// stores holds a store for each client, so that none can read or crowd out another's responses. There are
// only as many clients as API keys.
type stores struct {
	mu       sync.Mutex
	byClient map[wire.Client]*store
}

func (s *stores) of(client wire.Client) *store {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byClient[client] == nil {
		s.byClient[client] = newStore(maxStoredBytes)
	}
	return s.byClient[client]
}

// A store keeps the responses that were used last. Each lists all items of its conversation, so it outlives
// those before it; they share the items, which count once.
type store struct {
	limit int // in bytes

	mu        sync.Mutex
	bytes     int
	byUse     list.List // of *storedResponse, the latest first
	responses map[string]*list.Element
	generated map[string]*item
}

type storedResponse struct {
	id    string
	items []*item
}

func (r *storedResponse) size() int {
	const responseBytes, pointerBytes = 256, 8
	return responseBytes + pointerBytes*len(r.items)
}

func newStore(limit int) *store {
	return &store{limit: limit, responses: map[string]*list.Element{}, generated: map[string]*item{}}
}

// resolve returns the items of an earlier response, if one is named, and then those of the input, with the
// items that it refers to in place of the references.
func (s *store) resolve(previous string, input []*item) ([]*item, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var items []*item
	if previous != "" {
		element, known := s.responses[previous]
		if !known {
			return nil, notStored("previous_response_id", "previous_response_not_found", previous)
		}
		s.byUse.MoveToFront(element)
		items = append(items, responseIn(element).items...)
	}
	for _, it := range input {
		if it == nil {
			return nil, wire.BadRequest("input", "an item of input cannot be null")
		}
		if it.Type != referenceItem {
			items = append(items, it)
			continue
		}
		stored, known := s.generated[it.ID]
		if !known {
			return nil, notStored("input", "item_not_found", it.ID)
		}
		items = append(items, stored)
	}
	return items, s.checkSize(items)
}

// checkSize matters since a short request can refer to a large item many times.
func (s *store) checkSize(items []*item) error {
	size := 0
	for _, it := range items {
		size += it.size()
		if size > s.limit {
			return &wire.Error{
				Status:  http.StatusRequestEntityTooLarge,
				Code:    "request_too_large",
				Message: fmt.Sprintf("with its stored items, the input has over %d bytes", s.limit),
			}
		}
	}
	return nil
}

func notStored(field, code, id string) error {
	return &wire.Error{
		Status: http.StatusBadRequest,
		Code:   code,
		Field:  field,
		Message: fmt.Sprintf("%.60q was not found: the server keeps only recent responses, until it stops; "+
			"send the whole conversation", id),
	}
}

// add stores a response, and forgets as many of the others as it takes to stay within the limit.
func (s *store) add(id string, items []*item) {
	s.mu.Lock()
	defer s.mu.Unlock()
	response := &storedResponse{id: id, items: items}
	s.responses[id] = s.byUse.PushFront(response)
	s.bytes += response.size()
	for _, it := range items {
		s.hold(it)
	}
	for s.bytes > s.limit && s.byUse.Len() > 1 {
		s.forget(s.byUse.Back())
	}
}

func (s *store) hold(it *item) {
	it.holders++
	if it.holders > 1 {
		return
	}
	s.bytes += it.size()
	if it.generated {
		s.generated[it.ID] = it
	}
}

func (s *store) forget(element *list.Element) {
	response := responseIn(element)
	s.byUse.Remove(element)
	delete(s.responses, response.id)
	s.bytes -= response.size()
	for _, it := range response.items {
		it.holders--
		if it.holders > 0 {
			continue
		}
		s.bytes -= it.size()
		if it.generated {
			delete(s.generated, it.ID)
		}
	}
}

func responseIn(element *list.Element) *storedResponse {
	response, _ := element.Value.(*storedResponse) // The list holds nothing else.
	return response
}
