package gate

import "context"

// Hold takes a slot until release, for a query that is no load and has no timeout, such as a scan.
// It waits in the lenders' line, ahead of the queue.
func (g *Gate) Hold(ctx context.Context) (release func(), err error) {
	resumed := make(chan struct{})
	ld := &load{lane: &laneState{gate: g, loads: 1}, loan: loan{lent: true, resumed: resumed}}
	g.lock()
	g.count(ld, 0, 1)
	g.reclaiming = append(g.reclaiming, ld)
	g.unlock()

	release = func() {
		g.lock()
		defer g.unlock()
		g.release(ld)
	}
	select {
	case <-resumed:
		return release, nil
	case <-ctx.Done():
		release()
		return nil, ctx.Err()
	}
}
