package main

func Example() {
	main()
	// Output:
	// {0 } levee: cache "shop": not found
	// {1 Ada's} <nil>
	// {1 Bo's} <nil>
}
