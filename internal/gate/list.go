package gate

// list is a doubly linked list whose elements the caller allocates, which
// container/list doesn't allow.
type list[T any] struct {
	front, back *element[T]
	len         int
}

type element[T any] struct {
	prev, next *element[T]
	value      T
}

func (l *list[T]) pushBack(e *element[T]) {
	e.prev = l.back
	if l.back == nil {
		l.front = e
	} else {
		l.back.next = e
	}
	l.back = e
	l.len++
}

func (l *list[T]) remove(e *element[T]) {
	if e.prev == nil {
		l.front = e.next
	} else {
		e.prev.next = e.next
	}
	if e.next == nil {
		l.back = e.prev
	} else {
		e.next.prev = e.prev
	}
	e.prev, e.next = nil, nil
	l.len--
}
