package main

import "os"

func Example() {
	_ = os.Unsetenv("REDIS_ADDR")
	main()
	// Output:
	// Tea House <nil>
	// Coffee House <nil>
}
