#pragma STDC FP_CONTRACT OFF
#include <metal_stdlib>
#include <metal_math>
#include <metal_texture>
using namespace metal;
constant int fc_kBits_0 [[function_constant(0)]];
constant int kBits_0 = is_function_constant_defined(fc_kBits_0) ? fc_kBits_0 : int(4);
constant int fc_kTopBits_0 [[function_constant(9)]];
constant int kTopBits_0 = is_function_constant_defined(fc_kTopBits_0) ? fc_kTopBits_0 : int(0);
constant int fc_kHasMins_0 [[function_constant(4)]];
constant int kHasMins_0 = is_function_constant_defined(fc_kHasMins_0) ? fc_kHasMins_0 : int(0);
float2 f16tof32_0(uint2 value_0)
{
    thread float2 result_0;
    int i_0 = int(0);
    for(;;)
    {
        if(i_0 < int(2))
        {
        }
        else
        {
            break;
        }
        result_0[i_0] = (as_type<half>((ushort)((value_0[i_0]))));
        i_0 = i_0 + int(1);
    }
    return result_0;
}
constant int fc_kEntry_0 [[function_constant(6)]];
constant int kEntry_0 = is_function_constant_defined(fc_kEntry_0) ? fc_kEntry_0 : int(0);
constant int fc_kHighBits_0 [[function_constant(8)]];
constant int kHighBits_0 = is_function_constant_defined(fc_kHighBits_0) ? fc_kHighBits_0 : int(0);
constant int fc_kIsLeftAligned_0 [[function_constant(7)]];
constant int kIsLeftAligned_0 = is_function_constant_defined(fc_kIsLeftAligned_0) ? fc_kIsLeftAligned_0 : int(0);
constant int fc_kScaleWords_0 [[function_constant(12)]];
constant int kScaleWords_0 = is_function_constant_defined(fc_kScaleWords_0) ? fc_kScaleWords_0 : int(0);
constant int fc_kLowWords_0 [[function_constant(11)]];
constant int kLowWords_0 = is_function_constant_defined(fc_kLowWords_0) ? fc_kLowWords_0 : int(4);
constant int fc_kHasTable_0 [[function_constant(3)]];
constant int kHasTable_0 = is_function_constant_defined(fc_kHasTable_0) ? fc_kHasTable_0 : int(0);
struct CodeTables_0
{
    array<uint, int(4)> levels_0;
    ushort device* codebook_0;
};
struct Constants_0
{
    ulong arguments_0;
    int variant_0;
    int slice_0;
    int grid_x_0;
    int grid_z_0;
};
struct KernelContext_0
{
    Constants_0 constant* constants_0;
    array<array<uint, int(256)>, int(2)> threadgroup* level_pairs_0;
};
void fill_level_pairs_0(int operand_0, CodeTables_0 device* tables_0, int thread_0, KernelContext_0 thread* kernelContext_0)
{
    if(kHasTable_0 == int(0))
    {
        return;
    }
    int _S1 = thread_0 % int(16);
    int _S2 = thread_0 / int(16);
    (*kernelContext_0->level_pairs_0)[operand_0][thread_0] = (((tables_0->levels_0[_S1 / int(4)]) >> uint(_S1 % int(4) * int(8))) & 255U) | ((((tables_0->levels_0[_S2 / int(4)]) >> uint(_S2 % int(4) * int(8))) & 255U) << 8U);
    return;
}
constant int fc_kChunkBytes_0 [[function_constant(16)]];
constant int kChunkBytes_0 = is_function_constant_defined(fc_kChunkBytes_0) ? fc_kChunkBytes_0 : int(0);
constant int fc_kLowParts_0 [[function_constant(10)]];
constant int kLowParts_0 = is_function_constant_defined(fc_kLowParts_0) ? fc_kLowParts_0 : int(4);
uint load_word_0(ulong address_0)
{
    return *(uint device*)address_0;
}
constant int fc_kHighOffset_0 [[function_constant(14)]];
constant int kHighOffset_0 = is_function_constant_defined(fc_kHighOffset_0) ? fc_kHighOffset_0 : int(0);
constant int fc_kScalesOffset_0 [[function_constant(15)]];
constant int kScalesOffset_0 = is_function_constant_defined(fc_kScalesOffset_0) ? fc_kScalesOffset_0 : int(0);
constant int fc_kTopsOffset_0 [[function_constant(13)]];
constant int kTopsOffset_0 = is_function_constant_defined(fc_kTopsOffset_0) ? fc_kTopsOffset_0 : int(0);
struct Piece_0
{
    uint4 low_0;
    uint4 more_0;
    uint2 tops_0;
    int part_0;
};
Piece_0 Piece_x24init_0(ulong chunk_0, int row_0, int own_part_0)
{
    thread Piece_0 _S3;
    (&_S3)->part_0 = own_part_0;
    uint4 _S4 = uint4(int4(int(0)) );
    (&_S3)->more_0 = _S4;
    (&_S3)->low_0 = _S4;
    (&_S3)->tops_0 = uint2(int2(int(0)) );
    int _S5 = int(4) / kLowParts_0;
    int low_part_0 = own_part_0 / _S5;
    ulong first_0 = chunk_0 + ulong(int(4) * min(kLowWords_0, int(4)) * (row_0 * kLowParts_0 + low_part_0));
    if(kLowWords_0 == int(1))
    {
        (&_S3)->low_0.x = load_word_0(first_0);
    }
    if(kLowWords_0 == int(2))
    {
        uint2 _S6 = ((*(uint2 device*)((first_0))));
        (&_S3)->low_0 = uint4(_S6, 0U, 0U);
    }
    if(kLowWords_0 >= int(4))
    {
        uint4 _S7 = ((*(uint4 device*)((first_0))));
        (&_S3)->low_0 = _S7;
    }
    if(kLowWords_0 == int(8))
    {
        uint4 _S8 = ((*(uint4 device*)((first_0 + 1024ULL))));
        (&_S3)->more_0 = _S8;
    }
    ulong high_0 = chunk_0 + ulong(kHighOffset_0 + int(4) * kHighBits_0 * (row_0 * int(4) + (&_S3)->part_0));
    if(kHighBits_0 == int(1))
    {
        (&_S3)->more_0.x = load_word_0(high_0);
    }
    if(kHighBits_0 == int(2))
    {
        uint2 _S9 = ((*(uint2 device*)((high_0))));
        (&_S3)->more_0 = uint4(_S9, 0U, 0U);
    }
    if(kTopBits_0 == int(0))
    {
        return _S3;
    }
    int offset_0 = kScalesOffset_0 + int(4) * kScaleWords_0 * row_0 + kTopsOffset_0 + kTopBits_0 * low_part_0;
    int _S10 = offset_0 & int(-4);
    uint word_0 = load_word_0(chunk_0 + ulong(_S10));
    if(kTopBits_0 <= int(4))
    {
        (&_S3)->tops_0.x = word_0 >> uint(offset_0 % int(4) * int(8));
        (&_S3)->tops_0.y = ((&_S3)->tops_0.x) >> uint(int(4) * kTopBits_0);
    }
    else
    {
        ulong both_0 = (ulong(word_0) | (ulong(load_word_0(chunk_0 + ulong(_S10 + int(4)))) << 32U)) >> uint(offset_0 % int(4) * int(8));
        (&_S3)->tops_0 = uint2(uint(both_0), uint(both_0 >> uint(int(4) * kTopBits_0)));
    }
    return _S3;
}
bool has_floats_0()
{
    return kBits_0 >= int(16);
}
uint Piece_moved_0(uint word_1, int width_0, int from_0, int to_0)
{
    return ((word_1 >> uint(from_0)) & (((1U << uint(width_0)) - 1U) * 16843009U)) << uint(to_0);
}
uint Piece_fields_0(uint4 plane_0, int width_1, int step_0)
{
    int _S11 = step_0 * width_1;
    return ((plane_0[_S11 / int(4)]) >> uint(_S11 % int(4))) & (((1U << uint(width_1)) - 1U) * 286331153U);
}
uint Piece_bytes_0(const Piece_0 thread* this_0, int step_1, int late_0, int operand_1, ushort device* codebook_1, KernelContext_0 thread* kernelContext_1)
{
    int index_0 = int(2) * step_1 + late_0;
    uint nibbles_0;
    if(kBits_0 == int(8))
    {
        if(index_0 < int(4))
        {
            nibbles_0 = this_0->low_0[index_0 % int(4)];
        }
        else
        {
            nibbles_0 = this_0->more_0[index_0 % int(4)];
        }
        return nibbles_0;
    }
    if(kHasTable_0 == int(0))
    {
        int _S12 = int(4) * late_0;
        int _S13 = step_1 * kHighBits_0;
        return (Piece_moved_0(this_0->low_0[step_1], int(4), _S12, int(4) * kIsLeftAligned_0)) | (Piece_moved_0(this_0->more_0[_S13 / int(4)], kHighBits_0, _S12 + _S13 % int(4), int(4) - kHighBits_0 * kIsLeftAligned_0));
    }
    if(kEntry_0 > int(0))
    {
        int _S14 = index_0 % int(4);
        uint entry_0 = (((this_0->low_0[index_0 / int(4)]) >> uint(_S14 * int(8))) & 255U) | ((((this_0->tops_0[index_0 / int(4)]) >> uint(_S14 * kTopBits_0)) & ((1U << uint(kTopBits_0)) - 1U)) << 8U);
        if(kEntry_0 == int(8))
        {
            nibbles_0 = 2U * entry_0 + uint(this_0->part_0 % int(2));
        }
        else
        {
            nibbles_0 = entry_0;
        }
        nibbles_0 = uint(*(codebook_1 + nibbles_0));
    }
    else
    {
        nibbles_0 = (Piece_fields_0(this_0->low_0, kLowWords_0, step_1)) >> uint(int(16) * late_0);
    }
    uint nibbles_1 = nibbles_0 | (((Piece_fields_0(this_0->more_0, kHighBits_0, step_1)) << uint(kBits_0 - int(1))) >> uint(int(16) * late_0));
    return ((*kernelContext_1->level_pairs_0)[operand_1][nibbles_1 & 255U]) | (((*kernelContext_1->level_pairs_0)[operand_1][(nibbles_1 >> 8U) & 255U]) << 16U);
}
int4 from_bytes_0(uint word_2)
{
    return int4(int(word_2 << 24U), int(word_2 << 16U), int(word_2 << 8U), int(word_2)) >> (uint4(24U) );
}
uint4 load_halves_0(ulong chunk_1, int row_1, int part_1, int step_2, int term_0)
{
    uint4 _S15 = ((*(uint4 device*)((chunk_1 + ulong((step_2 * (kBits_0 / int(16)) + term_0) * int(1024) + int(16) * (row_1 * int(4) + part_1))))));
    return _S15;
}
float2 from_halves_0(uint word_3)
{
    return f16tof32_0(uint2(word_3 & 65535U, word_3 >> 16U));
}
constant int fc_kGroup_0 [[function_constant(2)]];
constant int kGroup_0 = is_function_constant_defined(fc_kGroup_0) ? fc_kGroup_0 : int(32);
bool has_two_groups_0()
{
    return kGroup_0 < int(32);
}
constant int fc_kScales_0 [[function_constant(1)]];
constant int kScales_0 = is_function_constant_defined(fc_kScales_0) ? fc_kScales_0 : int(0);
constant int fc_kScaleColumns_0 [[function_constant(5)]];
constant int kScaleColumns_0 = is_function_constant_defined(fc_kScaleColumns_0) ? fc_kScaleColumns_0 : int(32);
uint scale_bits_0(ulong scales_0, int first_1)
{
    return (load_word_0(scales_0 + ulong(first_1 / int(32) * int(4)))) >> uint(first_1 % int(32));
}
float half_at_0(ulong scales_1, int index_1)
{
    return from_halves_0(scale_bits_0(scales_1, int(16) * index_1)).x;
}
float2 group_scales_0(ulong scales_2, int group_0)
{
    int groups_0 = int(128) / kGroup_0;
    switch(kScales_0)
    {
    case int(1):
        {
            int _S16 = group_0 * kGroup_0 / kScaleColumns_0;
            float _S17 = half_at_0(scales_2, _S16);
            float _S18;
            if(kHasMins_0 != int(0))
            {
                _S18 = half_at_0(scales_2, groups_0 + group_0);
            }
            else
            {
                _S18 = 0.0f;
            }
            return float2(_S17, _S18);
        }
    case int(2):
        {
            return float2((as_type<float>(((scale_bits_0(scales_2, int(16) * group_0)) << 16U))), 0.0f);
        }
    case int(3):
        {
            float own_0 = float(from_bytes_0(scale_bits_0(scales_2, int(32) + int(8) * group_0)).x);
            if(!(kHasMins_0 != int(0)))
            {
                return float2((as_type<float>((load_word_0(scales_2)))) * own_0, 0.0f);
            }
            return from_halves_0(load_word_0(scales_2)) * float2(own_0, float(from_bytes_0(scale_bits_0(scales_2, int(32) + int(8) * (groups_0 + group_0))).x));
        }
    case int(4):
        {
            if(!(kHasMins_0 != int(0)))
            {
                return float2(half_at_0(scales_2, int(0)) * float(2U * ((scale_bits_0(scales_2, int(16) + int(4) * group_0)) & 15U) + 1U), 0.0f);
            }
            return from_halves_0(load_word_0(scales_2)) * float2(float((scale_bits_0(scales_2, int(32) + int(4) * group_0)) & 15U), float((scale_bits_0(scales_2, int(32) + int(4) * (groups_0 + group_0))) & 15U));
        }
    default:
        {
            return float2(1.0f, 0.0f);
        }
    }
}
float4 step_scales_0(ulong chunk_2, int row_2, int step_3)
{
    ulong scales_3 = chunk_2 + ulong(kScalesOffset_0 + int(4) * kScaleWords_0 * row_2);
    if(!has_two_groups_0())
    {
        float2 _S19 = group_scales_0(scales_3, step_3);
        return _S19.xyxy;
    }
    int _S20 = int(2) * step_3;
    float2 _S21 = group_scales_0(scales_3, _S20);
    float2 _S22 = group_scales_0(scales_3, _S20 + int(1));
    return float4(_S21, _S22);
}
struct Rows_0
{
    float device* data_0;
    long stride_0;
};
float device* row_of_0(const Rows_0 thread* rows_0, int row_3)
{
    return rows_0->data_0 + long(row_3) * rows_0->stride_0;
}
struct RowInfo_0
{
    int position_0;
    array<int, int(2)> tables_1;
    int source_0;
    int token_0;
};
struct SnapshotInfo_0
{
    int tokens_0;
    ulong slot_0;
};
struct SpanInfo_0
{
    int first_row_0;
    int tokens_1;
    int position_1;
    int snapshot_count_0;
    SnapshotInfo_0 device* snapshots_0;
    ulong slot_1;
};
struct List_0
{
    SpanInfo_0 device* at_0;
    int count_0;
};
struct KvSplit_0
{
    int row_4;
    int position_2;
    int table_0;
    int split_0;
    int first_2;
    int count_1;
};
struct List_1
{
    KvSplit_0 device* at_0;
    int count_0;
};
struct QueryRun_0
{
    int first_row_1;
    int tokens_2;
};
struct List_2
{
    QueryRun_0 device* at_0;
    int count_0;
};
struct Batch_0
{
    int count_2;
    int top_k_0;
    RowInfo_0 device* rows_1;
    ulong device* pages_0;
    List_0 spans_0;
    array<List_1, int(2)> splits_0;
    List_2 runs_0;
};
struct MatrixArgs_0
{
    ulong data_1;
    long band_bytes_0;
    long expert_bytes_0;
    int layout_0;
    float scale_0;
    CodeTables_0 tables_2;
};
struct LookupArgs_0
{
    Batch_0 device* batch_0;
    MatrixArgs_0 table_1;
    float scale_1;
    int width_2;
    Rows_0 out_0;
};
[[kernel]] void main_0(uint3 sv_groupthreadid_0 [[thread_position_in_threadgroup]], uint3 block_0 [[threadgroup_position_in_grid]], Constants_0 constant* constants_1 [[buffer(0)]])
{
    thread KernelContext_0 kernelContext_2;
    (&kernelContext_2)->constants_0 = constants_1;
    threadgroup array<array<uint, int(256)>, int(2)> level_pairs_1;
    (&kernelContext_2)->level_pairs_0 = &level_pairs_1;
    uint sv_groupindex_0 = (sv_groupthreadid_0[int(2)] + sv_groupthreadid_0[int(1)]) * 256U + sv_groupthreadid_0[int(0)];
    LookupArgs_0 device* args_0 = (LookupArgs_0 device*)constants_1->arguments_0;
    int _S23 = int3(block_0).x;
    if(_S23 >= (args_0->batch_0->count_2))
    {
        return;
    }
    fill_level_pairs_0(int(0), &(&args_0->table_1)->tables_2, sv_groupindex_0, &kernelContext_2);
    threadgroup_barrier(mem_flags::mem_threadgroup);
    int token_1 = (args_0->batch_0->rows_1 + _S23)->token_0;
    int _S24 = (args_0->batch_0->rows_1 + _S23)->token_0 % int(16);
    int _S25 = sv_groupindex_0 % int(4);
    int index_2 = sv_groupindex_0 / int(4);
    for(;;)
    {
        int _S26 = index_2 * int(128);
        if(_S26 < (args_0->width_2))
        {
        }
        else
        {
            break;
        }
        ulong chunk_3 = (&args_0->table_1)->data_1 + ulong(long(token_1 / int(16)) * (&args_0->table_1)->band_bytes_0 + long(index_2 * kChunkBytes_0));
        Piece_0 _S27 = Piece_x24init_0(chunk_3, _S24, _S25);
        int i_1 = int(0);
        for(;;)
        {
            if(i_1 < int(8))
            {
            }
            else
            {
                break;
            }
            int _S28 = i_1 % int(2);
            bool late_1 = _S28 == int(1);
            float4 _S29;
            if(has_floats_0())
            {
                _S29 = float4(int4(int(0)) );
            }
            else
            {
                int _S30 = i_1 / int(2);
                ushort device* _S31 = (&(&args_0->table_1)->tables_2)->codebook_0;
                thread Piece_0 _S32 = _S27;
                uint _S33 = Piece_bytes_0(&_S32, _S30, _S28, int(0), _S31, &kernelContext_2);
                _S29 = float4(from_bytes_0(_S33));
            }
            int term_1 = int(0);
            float4 x_0 = _S29;
            for(;;)
            {
                if(term_1 < (kBits_0 / int(16)))
                {
                }
                else
                {
                    break;
                }
                uint4 halves_0 = load_halves_0(chunk_3, _S24, _S25, i_1 / int(2), term_1);
                uint _S34;
                if(late_1)
                {
                    _S34 = halves_0.z;
                }
                else
                {
                    _S34 = halves_0.x;
                }
                float2 _S35 = from_halves_0(_S34);
                uint _S36;
                if(late_1)
                {
                    _S36 = halves_0.w;
                }
                else
                {
                    _S36 = halves_0.y;
                }
                float4 x_1 = x_0 + float4(_S35, from_halves_0(_S36));
                term_1 = term_1 + int(1);
                x_0 = x_1;
            }
            float4 scales_4 = step_scales_0(chunk_3, _S24, i_1 / int(2));
            float _S37;
            if(late_1)
            {
                _S37 = scales_4.z;
            }
            else
            {
                _S37 = scales_4.x;
            }
            float4 _S38 = x_0 * float4(_S37) ;
            float _S39;
            if(late_1)
            {
                _S39 = scales_4.w;
            }
            else
            {
                _S39 = scales_4.y;
            }
            float4 _S40 = (_S38 + float4(_S39) ) * float4(args_0->scale_1) ;
            int _S41 = _S26 + int(16) * i_1 + int(4) * _S25;
            int j_0 = int(0);
            for(;;)
            {
                if(j_0 < int(4))
                {
                }
                else
                {
                    break;
                }
                int _S42 = _S41 + j_0;
                if(_S42 < (args_0->width_2))
                {
                    thread Rows_0 _S43 = args_0->out_0;
                    float device* _S44 = row_of_0(&_S43, _S23);
                    *(_S44 + _S42) = _S40[j_0];
                }
                j_0 = j_0 + int(1);
            }
            i_1 = i_1 + int(1);
        }
        index_2 = index_2 + int(64);
    }
    return;
}
