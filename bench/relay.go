package main

import (
	"bytes"
	"io"
	"net"
	"time"
)

// distance is what a relay adds to a round trip. It is all spent on the way out, because an idle Go program
// sleeps in whole milliseconds, and half each way would come to two.
const distance = time.Millisecond

// relay makes target seem far away, until the listener is closed.
func relay(listener net.Listener, target string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer client.Close()
			server, err := net.Dial("tcp", target)
			if err != nil {
				return
			}
			go delay(server, client)
			_, _ = io.Copy(client, server) // the client sees any failure as the end of its connection
		}()
	}
}

// delay forwards bytes that wait side by side, as on a long wire.
func delay(server, client net.Conn) {
	type packet struct {
		data []byte
		due  time.Time
	}
	wire := make(chan packet, 1024)
	go func() {
		defer close(wire)
		buffer := make([]byte, 64<<10)
		for {
			n, err := client.Read(buffer)
			if err != nil {
				return
			}
			wire <- packet{bytes.Clone(buffer[:n]), time.Now().Add(distance)}
		}
	}()
	defer server.Close()
	for p := range wire {
		time.Sleep(time.Until(p.due))
		_, _ = server.Write(p.data)
	}
}
