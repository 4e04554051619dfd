#include "ledger.h"

#include <iostream>

using namespace ledger;

static const char journal[] = "# opening balances\n"
                              "deposit rent 2 g\n"
                              "deposit food 30 e\n"
                              "move rent food 4 f\n"
                              "move food travel 9 g\n"
                              "move nowhere food 1 c\n";

int main() {
  Book book(std::make_unique<ProportionalFee<15>>());
  for (const Entry &entry : parse(journal)) {
    try {
      book.post(entry);
    } catch (const Overdrawn &error) {
      std::cout << "refused: " << error.what() << '\n';
    } catch (const std::out_of_range &) {
      std::cout << "refused: no such account\n";
    }
  }
  try {
    parse("deposit rent 5 x");
  } catch (const std::exception &error) {
    std::cout << "unreadable: " << error.what() << '\n';
  }
  book.ranked([](const std::string &name, long cents) { std::cout << name << ' ' << cents << '\n'; });
  std::cout << "total " << total(book.balances()) << " from " << lines_parsed << " lines in ";
  std::cout << steps() << " steps\n";
}
