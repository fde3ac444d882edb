// Fills a folder with JPEGs that are small, but large enough to be indexed.
#include <fstream>

#include "../cpp/jpegs.h"

int main(int count, char** arguments) {
  using namespace turboloader;
  if (count != 2) return 2;
  Dice dice(1);
  for (int n = 0; n < 150; ++n) {
    const Pixels file = any_jpeg(dice, {dice.between(50, 130), dice.between(17, 50)});
    std::ofstream(std::string(arguments[1]) + "/" + std::to_string(n)) << bytes_of(file);
  }
}
