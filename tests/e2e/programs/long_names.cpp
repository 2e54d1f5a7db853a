// Spends half its time in each of two methods whose names differ only after 600 characters.
#include <map>
#include <string>
#include <vector>

template <typename Key, typename Value> struct Table {
    __attribute__((noinline)) void insert()
    {
        for (int i = 0; i < 1000000; i++)
            count = count + 1;
    }
    __attribute__((noinline)) void erase()
    {
        for (int i = 0; i < 1000000; i++)
            count = count - 1;
    }
    volatile long count;
};

int main()
{
    using Index = std::map<std::string, std::vector<int>>;
    for (Table<Index, Index> table{};; table.erase())
        table.insert();
}
