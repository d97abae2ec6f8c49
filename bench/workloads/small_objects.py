"""A Python loop over small objects, which no allocator of large blocks can help."""


def main() -> None:
    total = 0
    for batch in range(400):
        records = [{"id": index, "name": f"{batch}-{index}"} for index in range(2000)]
        total += sum(len(str(record["name"]).split("-")[1]) for record in records)
    print(total)


if __name__ == "__main__":
    main()
